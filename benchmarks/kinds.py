"""Time the default `check` of each model kind against the fastest peer's refit, on one thread.

    python -m benchmarks.kinds [NAME ...] [--rows N ...] [--rscript PATH]

A peer only refits. Its set-up, its draws and its residuals are not timed. R's packages take part if Rscript is found.
"""

import argparse
import shutil
import warnings

from threadpoolctl import threadpool_limits

from .kind_peers import R_REFITS, STATSMODELS_REFITS, SUPERGLM_REFITS, time_peers
from .model_kinds import MODEL_KINDS, time_check
from .timing import print_header, print_row

REPLICATE_COUNT = 999
PEER_RESPONSE_COUNT = 9


def compare_with_peers(name: str, row_count: int, rscript: str | None) -> None:
    data = MODEL_KINDS[name].simulate_data(row_count)
    model = MODEL_KINDS[name].fit_data(data)
    responses = [model.distribution.rvs(rng=seed).astype(float) for seed in range(PEER_RESPONSE_COUNT)]
    if not (peer_seconds := time_peers(name, data, responses, rscript)):
        return
    peer = min(peer_seconds, key=peer_seconds.__getitem__)
    ours, theirs = time_check(model, REPLICATE_COUNT) / REPLICATE_COUNT, peer_seconds[peer]
    nanoseconds = [f"{seconds / row_count * 1e9:,.0f}" for seconds in (ours, theirs)]
    print_row(name, f"{row_count:,}", *nanoseconds, peer, f"{theirs / ours:,.0f}")


def main() -> None:
    names = [name for name in MODEL_KINDS if name in SUPERGLM_REFITS | STATSMODELS_REFITS | R_REFITS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", choices=names, metavar="NAME")
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 5_000], metavar="N")
    parser.add_argument("--rscript", default=shutil.which("Rscript"), metavar="PATH")
    arguments = parser.parse_args()
    print_header("Model", "Rows", "check, ns", "Peer, ns", "Fastest peer", "Times faster")
    for name in arguments.names or names:
        for row_count in arguments.rows:
            compare_with_peers(name, row_count, arguments.rscript)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
