"""Property tests of the invariants of every `kmeans` result."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.in_process import run_job
from tests.oracles import assert_kmeans_invariants


@st.composite
def tables(draw):
    """Gaussian, heavy-tailed, or on a small lattice, which produces ties and duplicate rows."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (
        draw(st.integers(1, 40) | st.integers(41, 1500) | st.just(9000)),
        draw(st.integers(1, 9)),
    )
    distribution = draw(st.sampled_from(["normal", "cauchy", "lattice"]))
    table = {
        "normal": rng.normal(size=shape),
        "cauchy": rng.standard_cauchy(shape),
        "lattice": rng.integers(0, 3, shape),
    }[distribution]
    return table * draw(st.sampled_from([1.0, 1e-6, 1e9])) + draw(st.sampled_from([0.0, 1e-3]))


specs = st.fixed_dictionaries(
    {"seed": st.integers(0, 2**63 - 1), "restarts": st.integers(1, 3)},
    optional={
        "algorithm": st.sampled_from(["auto", "lloyd", "hartigan"]),
        "effort": st.sampled_from(["fast", "balanced"]),
        "init": st.sampled_from(["kmeans++", "random"]),
        "scale": st.sampled_from(["none", "standard", "minmax", "robust"]),
        "max_iterations": st.integers(1, 4),
        "tolerance": st.sampled_from([0, 1e-6, 0.2]),
    },
)


@settings(max_examples=600)
@given(tables(), specs, st.data())
def test_every_result_satisfies_the_invariants(table, spec, data):
    k = data.draw(st.integers(1, min(40, len(np.unique(table, axis=0)))))

    result = run_job(table, k=k, silhouette={"max_rows": 500}, **spec)

    assert_kmeans_invariants(table, result)
    assert len(result["restart_ss"]) == spec["restarts"]
    assert result["iterations"] <= spec.get("max_iterations", 1000)
    assert (result["stopped_by"] == "max_iterations") == ("max_iterations" in result["warnings"])
    assert (result["silhouette"] is not None) == (2 <= k < len(table))
    if not spec.get("tolerance") and "max_iterations" not in spec:
        assert result["stopped_by"] == "no_change"
    if result["search_rows"] == len(table):
        assert result["within_ss"] <= min(result["restart_ss"]) + 1e-12 * result["total_ss"]
