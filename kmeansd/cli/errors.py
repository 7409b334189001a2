"""Error messages and exit codes."""

import sys

from kmeansd.artifacts.formatting import to_printable
from kmeansd.errors import KmeansdError
from kmeansd.schemas.problems import to_problem

EXIT_FAILURE, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130
_BAD_INPUT_STATUSES = {400, 413, 422}


def print_message(text: str) -> None:
    """Print `text` to stderr, without control characters."""
    print(f"kmeansd: {to_printable(text)}", file=sys.stderr, flush=True)


def report_error(error: KmeansdError) -> int:
    """Print `error` and return its exit code, which is equal for local and remote runs."""
    problem = getattr(error, "problem", None) or to_problem(error)
    print_message(problem.detail)
    for field_error in problem.errors:
        if field_error.detail not in problem.detail:
            print_message(field_error.detail)
    return EXIT_BAD_INPUT if problem.status in _BAD_INPUT_STATUSES else EXIT_FAILURE
