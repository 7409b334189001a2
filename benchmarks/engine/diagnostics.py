"""The gap statistic and prediction strength against R, and `choose_k` on a million rows."""

import shutil
import subprocess
from statistics import median

from benchmarks.baselines import fit_scikit_learn
from benchmarks.timing import format_ms, print_table, time_calls
from harness.tables import TEST_DATA, as_npy, generate_mixture

_METHODS_DISABLED = {"gap": False, "silhouette": False, "prediction_strength": False}
_METHODS = {
    "gap": (
        {"restarts": 25, "gap": {"references": 50, "power": 1}},
        "g <- clusGap(x, kmeans, K.max=10, B=50, nstart=25, verbose=F)$Tab; maxSE(g[,3], g[,4])",
    ),
    "prediction_strength": (
        {"restarts": 10, "prediction_strength": {"splits": 50}},
        "prediction.strength(x, Gmax=10, M=50, clustermethod=kmeansCBI, nstart=10)$optimalk",
    ),
}
# R times the call itself, which excludes the interpreter's startup.
_R_SCRIPT = """library(cluster); library(fpc); x <- as.matrix(read.csv(commandArgs(TRUE)[1]))
for (seed in 1:{runs}) {{ set.seed(seed); cat(system.time(k <- {{ {call} }})[3], k, "\\n") }}"""


def compare_with_r(client, seeds, _data_seed):
    path, rows = TEST_DATA / "sportsranks.csv", []
    if not (path.exists() and shutil.which("Rscript")):
        print("\nr: skipped; it needs KMEANSD_TEST_DATA, and R with the packages cluster and fpc")
        return
    dataset = client.upload(path.read_bytes())
    for method, (options, call) in _METHODS.items():
        spec = {"kind": "choose_k", "dataset": dataset, **_METHODS_DISABLED, **options}
        kmeansd_seconds, results = time_calls(
            lambda seed, spec=spec: client.run_job(**spec, seed=seed), seeds
        )
        command = [
            "Rscript",
            "-e",
            _R_SCRIPT.format(runs=len(seeds), call=call).replace("\n", "; "),
            path,
        ]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        baseline_seconds = median(map(float, output[::2]))
        kmeansd_ks = sorted({result[method]["k"] for result in results})
        r_ks = sorted(set(map(int, output[1::2])))
        ratio = f"{baseline_seconds / median(kmeansd_seconds):.1f}"
        rows.append(
            [
                method,
                format_ms(median(kmeansd_seconds)),
                format_ms(baseline_seconds),
                ratio,
                kmeansd_ks,
                r_ks,
            ]
        )
    print_table(
        "r: sportsranks, k_max 10",
        ["", "kmeansd ms", "R ms", "x kmeansd", "kmeansd k", "R k"],
        rows,
    )


def benchmark_large_choose_k(client, seeds, data_seed):
    table = generate_mixture(1_000_000, 12, 8, 1.2, seed=data_seed)
    dataset = client.upload(as_npy(table))
    kmeansd_seconds, results = time_calls(
        lambda seed: client.run_job(kind="choose_k", dataset=dataset, seed=seed), seeds
    )
    baseline_seconds, _ = time_calls(lambda seed: fit_scikit_learn(table, 8, 10, seed), seeds)
    ks = sorted({result["recommended"]["k"] for result in results})
    kmeansd_seconds, baseline_seconds = median(kmeansd_seconds), median(baseline_seconds)
    print_table(
        "choose-k: default options on mixture(1000000, 12, 8, 1.2)",
        ["kmeansd ms", "one scikit-learn fit, ms", "kmeansd takes x", "recommended"],
        [
            [
                format_ms(kmeansd_seconds),
                format_ms(baseline_seconds),
                f"{kmeansd_seconds / baseline_seconds:.2f}",
                ks,
            ]
        ],
    )
