import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("harness", "tests.oracles")

# `deadline` and `too_slow` measure wall time, which depends on machine load and on whether a
# call compiles kernels. All other health checks are enabled.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def fail_if_skipped_in_ci(report):
    """Mark a skipped `report` as failed if CI=true, where all tools and test data must exist."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"Tests must not be skipped when CI=true. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))
