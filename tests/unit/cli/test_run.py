"""`kmeansd run` and `kmeansd decode`, without a service."""

import io
import json
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

from harness.cli import run_cli, run_on_terminal
from harness.images import as_file
from harness.in_process import run_job
from harness.processes import KMEANSD
from harness.tables import EXAMPLES, generate_mixture
from kmeansd.cli.run import command
from kmeansd.schemas.jobs import SPECS

IRIS, ARRESTS = EXAMPLES / "iris.csv", EXAMPLES / "usarrests.csv"


@pytest.fixture
def parse_flags(monkeypatch):
    """A function that returns the spec keys that its command-line arguments set."""
    requests = []
    monkeypatch.setattr(command, "run_job", lambda request, *_: requests.append(request))

    def parse_arguments(*arguments):
        completed = run_cli("run", IRIS, *arguments)
        assert completed.exit_code == 0, completed.stderr
        return requests[-1].spec.model_dump(exclude_unset=True)

    return parse_arguments


@pytest.fixture
def photo(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (13, 17, 3), np.uint8)
    (tmp_path / "photo.png").write_bytes(as_file(pixels))
    return tmp_path / "photo.png"


def test_help_has_a_flag_for_every_key_and_loads_no_numeric_library():
    command = [sys.executable, "-X", "importtime", KMEANSD, "run", "--help"]
    completed = subprocess.run(command, capture_output=True, text=True, check=True)

    imported = set(re.findall(r"\| +(\w+)", completed.stderr))
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "polars", "scipy", "matplotlib", "redis", "celery"}
    for key in {key for spec in SPECS.values() for key in spec.model_fields} - {"data"}:
        assert f"--{key.replace('_', '-')}" in completed.stdout


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        ("-k 3 --tolerance .5 --seed 9007199254740993", {"tolerance": 0.5, "seed": 2**53 + 1}),
        ("-k 3 --columns 2019,true --columns a", {"columns": ["2019", "true", "a"]}),
        ('-k 3 --columns ["a,b"] --id-column 007', {"columns": ["a,b"], "id_column": "007"}),
        ("-k 3 --id-column false --no-silhouette", {"id_column": False, "silhouette": False}),
        ("-k 3 --init [[1],[2],[3]] --stability", {"init": [[1], [2], [3]], "stability": True}),
        ("-k 3 --silhouette-max-rows null", {"silhouette": {"max_rows": None}}),
        ("--kind evaluate --labels 2020 --truth [1,2]", {"labels": "2020", "truth": [1, 2]}),
        ("--kind vq --patch 2,3", {"patch": [2, 3]}),
        ("--kind vq --patch 4", {"patch": 4}),
        ("--model m.json", {"kind": "predict"}),
        (
            '--spec {"kind":"choose_k","gap":{"power":1},"dataset":"old"} --gap --gap-references 5',
            {"kind": "choose_k", "gap": {"power": 1, "references": 5}},
        ),
    ],
)
def test_flag_is_parsed_as_the_type_of_its_key(parse_flags, flags, keys):
    assert keys.items() <= parse_flags(*flags.split()).items()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_override_a_spec_file(parse_flags, tmp_path, encoding):
    (tmp_path / "spec.json").write_text('{"k": 2,\r\n"columns": ["é"]}', encoding)

    keys = parse_flags("--spec", tmp_path / "spec.json", "-k", 4)

    assert keys == {"kind": "kmeans", "k": 4, "columns": ["é"]}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([IRIS], "-k, or use --kind choose_k"),
        (["-k", 2], "exactly one of FILE"),
        (["absent.csv", "-k", 2], "Cannot read absent.csv: No such file"),
        ([EXAMPLES, "-k", 2], "Is a directory"),
        ([IRIS, "-k", "three"], "'k' should be a valid integer"),
        ([IRIS, "-k", 151], "151"),
        ([IRIS, "-k", 2, "--k-max", 4], "--k-max is for choose_k"),
        ([IRIS, "--kind", "kmean"], "Did you mean 'kmeans'"),
        ([IRIS, "--spec", "{k: 2}"], "not valid JSON"),
        ([IRIS, "--spec", "[2]"], "should be a JSON object"),
        ([IRIS, "--spec", '{"kind": [], "k": 2}'], "not a kind of job"),
        ([IRIS, "-k", 2, "--delimiter", "ab"], "--delimiter cannot be 'ab'"),
        ([IRIS, "-k", 2, "--columns", "Petal.Lenght"], "Did you mean 'Petal.Length'"),
        ([IRIS, "-k", 2, "--no-stability", "--stability-resamples", 3], "contradicts"),
        ([IRIS, "--kind", "palette", "--save-as", "m"], "Add --out"),
        (["--dataset", "iris", "-k", 2], "Add --url"),
        ([IRIS, "--model", "iris@2"], "There is no file iris@2"),
        ([IRIS, "--model", IRIS], "not valid JSON"),
        (["--spec", '{"data": [1, 1, 2], "k": 3}'], "distinct rows is 2"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(arguments, expected_message):
    completed = run_cli("run", *arguments)

    assert (completed.exit_code, completed.stdout) == (2, "")
    assert expected_message in completed.stderr


def test_other_failures_exit_with_1(tmp_path):
    (tmp_path / "file").touch()

    timed_out = run_cli("run", IRIS, "-k", 3, "--timeout-seconds", 1e-9)
    unwritable = run_cli("run", IRIS, "-k", 3, "--out", tmp_path / "file")

    assert (timed_out.exit_code, timed_out.stdout, unwritable.exit_code) == (1, "", 1)
    assert "timeout_seconds" in timed_out.stderr
    assert "Cannot write" in unwritable.stderr


def test_summary_goes_to_stdout_and_warnings_to_stderr():
    completed, fit = run_cli("run", ARRESTS, "-k", 4), run_job(ARRESTS.read_bytes(), k=4)

    assert completed.stdout.startswith("4 clusters in 50 rows\n")
    for cluster, (size, profile) in enumerate(zip(fit["sizes"], fit["profiles"], strict=True)):
        name_start = fit["cluster_names"][cluster][:12]  # A long name wraps.
        pattern = rf"^ +{cluster} +{name_start}.* {size} +{2 * size}% .*{profile['typical_id']}"
        assert re.search(pattern, completed.stdout, re.M)
    assert completed.stderr == f"kmeansd: warning: {fit['warnings']['column_dominates']}\n"


def test_read_options_apply_to_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1,250;1\n9,750;1\n")))

    completed = run_cli("run", "-", "-k", 2, "--json", "--decimal", ",", "--delimiter", "semicolon")

    assert sorted(completed.result["centers"]) == [[1.25, 1], [9.75, 1]]


def test_user_text_is_not_interpreted_as_markup_or_escape_sequences(tmp_path):
    rows = [["\x1b]0;title\x07", 0, 0], ["[/bold]:smile:\x9b2J\u202e", 9, 1], ["c", 9, 1]]
    keys = "id", "[red]x[/red]", "\x1b[31my"
    (tmp_path / "rows.json").write_text(json.dumps([dict(zip(keys, r, strict=True)) for r in rows]))

    completed = run_cli("run", tmp_path / "rows.json", "-k", 2)
    rejected = run_cli("run", tmp_path / "\x1b[2J", "-k", 2)

    assert "[red]x[/red]" in completed.stdout
    assert "[/bold]:smile:" in completed.stdout
    assert all(
        line.isprintable()
        for line in (completed.stdout + completed.stderr + rejected.stderr).split("\n")
    )


def test_saved_model_file_supports_warm_start_and_prediction(tmp_path):
    model = tmp_path / "iris.model.json"
    arguments = "run", IRIS, "-k", 3, "--json", "--continue-from", model, "--save-as", "iris"

    cold = run_cli(*arguments, "--out", tmp_path, "--no-silhouette").result
    warm = run_cli(*arguments[:-2]).result
    predicted = run_cli("run", IRIS, "--model", model, "--json").result

    assert json.loads((tmp_path / "result.json").read_text()) == cold
    assert (cold["changes"], warm["changes"]["moved_share"]) == (None, 0)
    assert predicted["labels"] == cold["labels"]
    assert "150 rows assigned" in run_cli("run", IRIS, "--model", model).stdout


def test_decode_reproduces_the_output_image(photo, tmp_path):
    directory = tmp_path / "deep" / "out"
    assert run_cli("run", photo, "--kind", "vq", "-k", 4, "--out", directory).exit_code == 0

    assert run_cli("decode", directory / "encoded.vq").exit_code == 0
    assert (directory / "encoded.png").read_bytes() == (directory / "image.png").read_bytes()
    assert run_cli("decode", photo, "--out", tmp_path / "not.png").exit_code == 2
    assert not (tmp_path / "not.png").exists()


def test_input_and_original_image_are_not_overwritten(photo, tmp_path):
    original, image = photo.read_bytes(), tmp_path / "image.png"
    image.write_bytes(original)
    photo.with_suffix(".vq").touch()

    completed = run_cli("run", image, "--kind", "palette", "--out", tmp_path)
    decoded = run_cli("decode", photo.with_suffix(".vq"))

    assert (completed.exit_code, decoded.exit_code) == (2, 2)
    assert "would replace the input" in completed.stderr
    assert "exists" in decoded.stderr
    assert image.read_bytes() == photo.read_bytes() == original


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_job(tmp_path):
    np.save(tmp_path / "rows.npy", generate_mixture(20_000, 30, 1, 1.0))

    with run_on_terminal("run", tmp_path / "rows.npy", "-k", 300, "--restarts", 5000) as started:
        process, wait_for = started
        wait_for("0%")
        process.send_signal(signal.SIGINT)
        wait_for("Canceled.")
        wait_for("\x1b[?25h")  # the cursor is restored
        assert process.wait(30) == 130


def test_first_run_reports_compilation_and_can_be_interrupted(tmp_path):
    with run_on_terminal("run", IRIS, "-k", 3, cache_dir=tmp_path) as (process, wait_for):
        wait_for("Compiling kernels")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
