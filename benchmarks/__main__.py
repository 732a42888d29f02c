"""Runs xkpipe beside its peers and beside itself, and prints two tables. Exits with 1 on a missed target."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import Bench, Target
from benchmarks.groups import GROUPS


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="groups to run")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each command (default: 3)")
    parser.add_argument(
        "--shared", type=Path, default=Path(__file__).parents[2] / "shared", help="holds captures/"
    )
    parser.add_argument(
        "--scratch",
        type=Path,
        default=Path(tempfile.gettempdir(), "xkpipe-benchmark"),
        help="keeps 6 GB of generated inputs between runs",
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    if not (options.shared / "captures").is_dir():
        parser.error(f"{options.shared} holds no captures. Name the folder with --shared.")
    return options


def _requirement(target: Target) -> str:
    if target.at_least == target.at_most:
        return f"{target.at_least:.3g}"
    return f"{target.at_most:.3g} or less" if target.at_least is None else f"{target.at_least:.3g} or more"


def main() -> None:
    options = _options()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    bench = Bench(options.shared, options.scratch.absolute(), options.rounds)
    targets: list[Target] = []
    bench.clean()
    # Fills the caches of the decoder and the views.
    for warming in (bench.tiled(49), bench.input("dump", 4), bench.file("traced", 1000)):
        bench.stored(warming)
    print("| Work | Wall time | CPU time | Peak memory | Written | Runs |\n|---|---:|---:|---:|---:|---:|")
    for name in options.only:
        try:
            targets += GROUPS[name](bench)
        finally:
            bench.clean()
    print("\n| Target | Measured | Required | Met |\n|---|---:|---:|---|")
    for target in targets:
        verdict = "yes" if target.is_met else "NO"
        print(f"| {target.name} | {target.measured:.3g} | {_requirement(target)} | {verdict} |")
    sys.exit(not all(target.is_met for target in targets))


if __name__ == "__main__":
    main()
