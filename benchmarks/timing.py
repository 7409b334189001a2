"""Time function calls, and print result tables."""

import time

# The baselines' thread pools busy-wait after a call, which would slow the next measurement.
_COOLDOWN_SECONDS = 0.3


def time_calls(call, seeds):
    """Run `call(seed)` for each of `seeds`; return the durations in seconds and the results."""
    time.sleep(_COOLDOWN_SECONDS)
    seconds, results = [], []
    for seed in seeds:
        start_time = time.perf_counter()
        results.append(call(seed))
        seconds.append(time.perf_counter() - start_time)
    return seconds, results


def format_ms(seconds):
    """Format `seconds` as milliseconds."""
    return f"{seconds * 1000:,.1f}"


def print_table(title, header, rows):
    """Print `title`, then `header` and `rows` as a Markdown table for docs/performance.md."""
    lines = [header, *rows]
    widths = [max(len(str(cell)) for cell in column) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        cells = (str(cell).ljust(width) for cell, width in zip(line, widths, strict=True))
        print(f"| {' | '.join(cells)} |", flush=True)
