"""`mds` on labeled and triangular distance matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from harness.in_process import run_job
from kmeansd.errors import InputError

DISTANCES = np.array([3.0, 4, 5, 5, 4, 3])
MATRIX = squareform(DISTANCES)
STATES = ["WA", "OR", "ID", "MT"]
LOWER = np.tri(4, dtype=bool)


def assert_embedding(content, labels, **spec):
    result = run_job(content, kind="mds", input="distances", **spec)
    assert pdist(result["coordinates"]) == pytest.approx(DISTANCES)
    assert result["ids"] == labels


@pytest.mark.parametrize(
    "labels",
    [STATES, ["id", "index", "order_id", "key"], [1, 2, 3, 4], [0, 1, 2, 3], [907, 12, 455, 31]],
)
@pytest.mark.parametrize("index_name", [None, "site"])
def test_labels_are_ids_and_not_distances(labels, index_name):
    frame = pd.DataFrame(MATRIX.astype(int), pd.Index(labels, name=index_name), labels)

    assert_embedding(frame.to_csv(), labels)


@pytest.mark.parametrize("mask", [LOWER, LOWER.T, ~LOWER, ~LOWER.T, ~np.eye(4, dtype=bool)])
@pytest.mark.parametrize("fill_value", [np.nan, 0])
def test_one_triangle_is_mirrored(mask, fill_value):
    matrix = np.where(mask, MATRIX, fill_value)

    assert_embedding(pd.DataFrame(matrix, STATES, STATES).to_csv(), STATES)
    assert_embedding(matrix, None)


def test_first_column_of_consecutive_distances_is_not_taken_for_row_numbers():
    matrix = squareform(pdist(np.arange(30.0)[:, None])).astype(int)
    content = pd.DataFrame(matrix).to_csv(index=False, header=False)

    result = run_job(content, kind="mds", input="distances", dimensions=1)

    assert pdist(result["coordinates"]) == pytest.approx(squareform(matrix))


def test_missing_pairs_are_not_taken_for_a_triangle():
    matrix = MATRIX.copy()
    matrix[0, 1:] = matrix[1:, 0] = np.nan

    with pytest.raises(InputError, match="row 1, column 'x2', is missing"):
        run_job(matrix, kind="mds", input="distances")


def test_extra_column_that_is_not_labels_is_rejected():
    with pytest.raises(InputError, match="4 rows and 5 columns"):
        run_job(np.column_stack([[0.5, 9, 2, 7], MATRIX]), kind="mds", input="distances")
