"""The registry is complete, and every listed file renders for any table."""

import io
import subprocess
import sys
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from PIL import Image

from harness.in_process import run_job_with_artifacts
from harness.tables import generate_mixture
from kmeansd.artifacts.registry import RENDERERS
from kmeansd.schemas.jobs import JobResult

FAST_CHOOSE_K = {"kind": "choose_k", "gap": {"references": 3}, "prediction_strength": {"splits": 1}}
SPECIAL_TEXT = (
    "id,<script>,$x^$\x01\n=1+1,0,0\n</text>,1,NA\n$\\frac$,9,9\n日本,10,9\nempty,NA,NA\n"
)
WEIGHTED = np.column_stack([np.arange(60) % 3, generate_mixture(60, 2, 3, 4.0)])
JOBS = {
    "choose_k": (generate_mixture(90, 3, 3, 4.0), FAST_CHOOSE_K),
    "choose_k of noise": (
        generate_mixture(200, 2, 1, 1.0),
        {**FAST_CHOOSE_K, "gap": False, "silhouette": False},
    ),
    "choose_k of equal rows": (np.ones((9, 3)), FAST_CHOOSE_K),
    "one row": (np.ones((1, 4)), {"k": 1}),
    "one column": (generate_mixture(50, 1, 2, 4.0), {"k": 2}),
    "many clusters, sampled": (generate_mixture(12_000, 40, 9, 1.0), {"k": 220, "restarts": 1}),
    "special characters": (SPECIAL_TEXT, {"k": 2}),
    "special categories": (SPECIAL_TEXT, {"k": 2, "columns": ["id", "<script>"]}),
    "cosine, weights": (
        WEIGHTED,
        {**FAST_CHOOSE_K, "k_max": 3, "metric": "cosine", "weights": "x1"},
    ),
    "evaluate": (SPECIAL_TEXT, {"kind": "evaluate", "labels": ["=a", None, "<b>", "<b>", "=a"]}),
    "mds": (SPECIAL_TEXT, {"kind": "mds"}),
    "mds with no axis": (np.ones((3, 2)), {"kind": "mds"}),
}


def extract_svg_texts(content):
    tree = ElementTree.fromstring(content)
    assert not [element for element in tree.iter() if element.tag.endswith("script")]
    return [text.strip() for text in tree.itertext() if text.strip()]


def test_every_result_type_has_importable_renderers():
    assert set(RENDERERS) == set(get_args(JobResult))
    for renderers in RENDERERS.values():
        assert renderers.files
        assert all(callable(renderers.load_renderer(stem)) for stem in renderers.files)


def test_registry_imports_no_numeric_library():
    code = "import sys, kmeansd.artifacts.registry; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"numpy", "numba", "matplotlib", "polars"} & set(modules)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("table", "spec"), JOBS.values(), ids=JOBS)
def test_each_listed_file_has_the_format_of_its_extension(table, spec):
    result, files = run_job_with_artifacts(table, **spec)

    for name, render in files.items():
        if name.endswith(".png"):
            assert np.asarray(Image.open(io.BytesIO(render()))).std() > 5, name
        elif name.endswith(".svg"):
            assert len(extract_svg_texts(render())) > 5, name
    fit = result.get("fit", result)
    row_count = len(fit.get("labels") or fit["coordinates"])
    assert files["rows.csv"]().count(b"\n") == 1 + row_count
    if "labels" in fit:
        assert pl.read_csv(files["labeled.csv"]())["cluster"].to_list() == fit["labels"]
    frame = pl.read_parquet(io.BytesIO(files["rows.parquet"]()))
    assert frame["id"].to_list() == (fit["ids"] or list(range(1, row_count + 1)))
    assert "labels" not in fit or frame["label"].to_list() == fit["labels"]


def test_choose_k_has_the_plots_of_its_fit_and_of_each_method():
    result, files = run_job_with_artifacts(JOBS["choose_k"][0], **FAST_CHOOSE_K)

    plots = "clusters profiles silhouette elbow gap silhouette_by_k prediction_strength candidates"
    plot_files = {f"{name}.{extension}" for name in plots.split() for extension in ("png", "svg")}
    assert set(files) == {"rows.csv", "rows.parquet", "labeled.csv", "labeled.parquet", *plot_files}
    assert f"recommended: k = {result['fit']['k']}" in extract_svg_texts(files["gap.svg"]())


def test_user_text_is_escaped():
    files = {
        name: run_job_with_artifacts(JOBS[name][0], **JOBS[name][1])[1]
        for name in ("evaluate", "mds", "special categories")
    }

    assert {"<script>", "$x^$", "<b>"} <= set(
        extract_svg_texts(files["evaluate"]["clusters.svg"]())
    )
    assert {"$\\frac$", "</text>"} <= set(extract_svg_texts(files["mds"]["mds.svg"]()))
    headings = set(extract_svg_texts(files["special categories"]["profiles.svg"]()))
    assert {"<script>", "id=</text>", "id=$\\frac$"} <= headings
    assert files["evaluate"]["rows.csv"]().splitlines()[1] == b"'=1+1,1,0.0,0.0,'=a"
    assert files["mds"]["rows.csv"]().splitlines()[::5] == [b"id,axis_1,axis_2", b"empty,,"]
