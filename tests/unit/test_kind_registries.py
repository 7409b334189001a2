"""Every layer's registry covers exactly the kinds in `schemas.jobs.KINDS`."""

import subprocess
import sys
from typing import get_args, get_overloads, get_type_hints

import numpy as np
import pytest

from kmeansd.analyses.registry import ANALYSES
from kmeansd.artifacts.registry import RENDERERS
from kmeansd.client import Client
from kmeansd.schemas.jobs import KINDS, RESULT_ADAPTERS
from kmeansd.schemas.kinds.predict import PredictResult
from kmeansd.schemas.serialization import to_json


@pytest.mark.parametrize("name", KINDS)
def test_spec_type_declares_its_registered_kind(name):
    assert get_args(KINDS[name].spec_type.model_fields["kind"].annotation) == (name,)


def test_every_kind_has_an_analysis_of_its_spec_type():
    spec_types = {name: get_args(cls.__orig_bases__[0])[0] for name, cls in ANALYSES.items()}
    assert spec_types == {name: kind.spec_type for name, kind in KINDS.items()}


def test_every_result_type_has_renderers():
    assert set(RENDERERS) == {cls for kind in KINDS.values() for cls in kind.result_types}


def test_client_run_has_an_overload_with_the_result_types_of_every_kind():
    result_types = {}
    for overload in get_overloads(Client.run):
        hints = get_type_hints(overload, localns={"Data": object})
        if "kind" in hints:
            result = hints["return"].model_fields["result"].annotation
            result_types[get_args(hints["kind"])[0]] = get_args(result) or (result,)
    assert result_types == {name: kind.result_types for name, kind in KINDS.items()}


def test_result_holds_arrays_without_copying_and_parses_as_lists():
    labels = np.array([0, 1, 1])
    result = PredictResult(k=2, columns=["x"], id_column=None, sizes=[1, 2], labels=labels)
    assert result.labels is labels
    assert RESULT_ADAPTERS["predict"].validate_json(to_json(result)).labels == [0, 1, 1]


def test_schemas_do_not_import_numpy():
    script = "import sys, kmeansd.schemas.validation; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
