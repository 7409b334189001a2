"""Reports on fits that have no distinct groups: isolated rows, and a split of one population."""

import numpy as np
import pytest

from harness.tables import EXAMPLES, read_columns
from tests.unit.artifacts.test_report import FAST_CHOOSE_K, extract_text, render_page, run_spec


@pytest.mark.parametrize("seed", range(5))
def test_fit_that_isolates_one_row_is_not_called_well_separated(seed):
    table = read_columns(EXAMPLES / "faithful.csv", ["eruptions", "waiting"])
    table[0, 1] = 790

    text = extract_text(render_page(run_spec(table, {"k": 2, "seed": seed})))

    assert "1 row is an outlier" in text
    assert "well separated" not in text


def test_report_of_one_population_describes_its_best_split():
    job = run_spec(np.random.default_rng(0).normal(size=(300, 2)), FAST_CHOOSE_K)

    text = extract_text(render_page(job))

    segment_table = text.partition("The best split of this one population")[2]
    assert all(str(size) in segment_table for size in job.result.segmentation.sizes)
