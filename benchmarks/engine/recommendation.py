"""Accuracy of the recommended k and of each method's k, on tables with a known k."""

from collections import defaultdict

import numpy as np

from benchmarks.timing import print_table
from harness import known_k
from harness.tables import TEST_DATA, as_npy

# The rule was fitted on seeds below 1,000, and the tests use seeds below 10,000.
_FIRST_SEED, _TABLE_COUNT = 20_000, 500
_UNIMODAL_TABLE_COUNT, _TABLES_PER_SHAPE = 210, 30
_METHODS = ("recommended", "silhouette", "prediction_strength")
_GAP_RULES = ("first_se_max", "global_se_max", "tibshirani")


def run_benchmark(client, _seeds, data_seed):
    by_family, by_confidence = defaultdict(list), defaultdict(list)
    for families, content, spec, k in generate_cases(_FIRST_SEED + data_seed * _TABLE_COUNT):
        result = client.run_job(kind="choose_k", dataset=client.upload(content), **spec)
        estimates = [result[method]["k"] for method in _METHODS]
        estimates += [result["gap"]["k_by_rule"][rule] for rule in _GAP_RULES]
        matches = np.equal(estimates, k)
        by_confidence[f"{result['recommended']['confidence']} confidence"].append(matches)
        for family in families:
            by_family[family].append(matches)

    rows = [
        [name, len(matches), *(f"{fraction:.1%}" for fraction in np.mean(matches, axis=0))]
        for name, matches in [*sorted(by_family.items()), *sorted(by_confidence.items())]
    ]
    headings = ["", "tables", *_METHODS, *(f"gap, {rule}" for rule in _GAP_RULES)]
    print_table("recommendation: fraction of tables with the correct k", headings, rows)


def generate_cases(first_seed):
    """Yield the families, file content, spec and k of each table, with seeds from `first_seed`."""
    seeds = range(first_seed, first_seed + _TABLE_COUNT)
    for table, k, separation in map(known_k.generate_known_k_table, seeds):
        subset = f"round, {separation:2} sd apart" if k > 1 else "round, no structure"
        yield ["round", subset], as_npy(table), {}, k
    for table, k, _ in map(known_k.generate_unimodal_table, seeds[:_UNIMODAL_TABLE_COUNT]):
        yield ["unimodal"], as_npy(table), {}, k
    for shape in known_k.SHAPES:
        for seed in seeds[:_TABLES_PER_SHAPE]:
            table, k, _ = known_k.generate_shaped_table(shape, seed)
            yield [shape], as_npy(table), {}, k
    if not TEST_DATA.is_dir():
        print("\nrecommendation: published tables skipped; they need KMEANSD_TEST_DATA")
        return
    for content, spec, k in known_k.read_published_tables():
        yield ["published"], content, spec, k
