"""Runs a job in the current process, from file content to parsed JSON."""

import json
import uuid
from functools import partial

import numpy as np

from harness.tables import as_npy
from kmeansd.analyses.executor import execute_plan
from kmeansd.analyses.registry import create_analysis
from kmeansd.artifacts import registry
from kmeansd.artifacts.context import CompletedJob
from kmeansd.datasets.source import open_source
from kmeansd.engine.runtime.thread_pool import ThreadPool
from kmeansd.preprocessing.model_input import read_input
from kmeansd.readers.dispatch import read_file
from kmeansd.schemas.datasets import ReadOptions
from kmeansd.schemas.models import MODELS
from kmeansd.schemas.serialization import to_json
from kmeansd.schemas.validation import parse_spec
from kmeansd.settings import Settings


def load_source(content, **options):
    """Return a table or image source for `content`: bytes, text or an array-like."""
    return _open_parsed(read_file(_to_bytes(content), ReadOptions(**options), Settings()))


def _to_bytes(content):
    content = content.encode() if isinstance(content, str) else content
    return content if isinstance(content, bytes) else as_npy(np.asarray(content))


def _open_parsed(parsed):
    return open_source(uuid.uuid4().hex, parsed.description, parsed.read)


def run_job(content, threads=2, piece_seconds=1.0, stored=None, **spec):
    """Run `spec` on `content`, and return the result as parsed JSON with three more keys.

    `warnings` maps code to detail, `pieces` is the task count, and `saved` is the model that the
    job would store. Pass such a model as `stored` to supply the one that `spec` references.
    The key `read` holds read options.
    """
    return run_job_with_artifacts(content, threads, piece_seconds, stored, **spec)[0]


def run_job_with_artifacts(content, threads=2, piece_seconds=1.0, stored=None, **spec):
    """Return the result of `run_job`, and a render function for each artifact name."""
    settings = Settings(threads=threads, piece_seconds=piece_seconds)
    model = stored and MODELS[stored["kind"]].model_validate(stored)
    options, request = ReadOptions(**spec.pop("read", {})), parse_spec({"kind": "kmeans", **spec})
    source = _open_parsed(read_input(_to_bytes(content), options, settings, request, model))

    # Every step gets a new instance, as it does when each task runs in a different process.
    def create_instance(spec):
        return create_analysis(spec, source, model, settings, ThreadPool(threads))

    plan = create_instance(request).plan()
    output = execute_plan(partial(create_instance, plan.spec), plan.tasks)
    result, warnings = json.loads(to_json(output.result)), plan.warnings + output.warnings
    job = CompletedJob(source, plan.spec, model, output.result, warnings, output.files)
    files = {name: partial(registry.render_artifact, name, job) for name in output.files}
    return result | {
        "warnings": {warning.code: warning.detail for warning in warnings},
        "pieces": len(plan.tasks),
        "saved": json.loads(to_json(output.model)),
    }, files
