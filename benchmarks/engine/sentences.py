"""Real sentence embeddings: all-MiniLM-L6-v2 over the docstrings of SciPy and scikit-learn."""

import ast
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

_MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers' model, as ONNX
_SENTENCE_COUNT, _BATCH_SIZE = 20_000, 64


def load_sentence_embeddings():
    """Return unit-length embeddings. The first call downloads the model and caches the result."""
    cache_path = user_cache_path("kmeansd", ensure_exists=True) / f"sentences-{_SENTENCE_COUNT}.npy"
    if not cache_path.exists():
        np.save(cache_path, _compute_embeddings(_extract_sentences()))
    return np.load(cache_path)


def _extract_sentences():
    sentences = set()
    for package in ("scipy", "sklearn"):
        for file in Path(find_spec(package).origin).parent.rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    text = " ".join((ast.get_docstring(node) or "").split())
                    sentences.update(re.findall(r"[A-Z][a-z]* [\w ,'()-]{20,160}\.", text))
    return np.random.default_rng(0).permutation(sorted(sentences))[:_SENTENCE_COUNT].tolist()


def _compute_embeddings(sentences):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Padding, Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json")).compile()
    model = InferenceSession(hf_hub_download(_MODEL, "onnx/model.onnx"))
    # Batching sentences of similar length minimizes padding.
    order, sums = np.argsort([len(sentence) for sentence in sentences]), []
    for batch in np.array_split(order, len(order) // _BATCH_SIZE):
        encoded = tokenizer.encode_batch([sentences[index] for index in batch], padding=Padding())
        ids, mask = (
            np.array([getattr(encoding, name) for encoding in encoded])
            for name in ("ids", "attention_mask")
        )
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        sums.append((model.run(None, inputs)[0] * mask[..., None]).sum(axis=1))
    table = np.concatenate(sums)[np.argsort(order)]
    return (table / np.linalg.norm(table, axis=1, keepdims=True)).astype(np.float32)
