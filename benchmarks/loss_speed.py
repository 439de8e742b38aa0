"""Measures each op's forward + backward time and peak memory beside the installed peers that agree with it.

Writes loss_speed.md, .csv and .png. Exits with 1 if an op fails or a peer disagrees with it; a missed target
is only marked in the table.

Peers: pip install ".[bench]"
On a GPU also CuPy, cuCIM (for MONAI) and GitHub's intcomp/torchmorph. KeOps needs CUDA_PATH set there.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import torch
from loss_bench import report
from loss_bench.cases import SUITES, WORKS, Case, data_cases
from loss_bench.compare import compare
from loss_bench.inputs import PREDICTIONS
from loss_bench.measure import settle_allocator
from loss_bench.peers import NAMES

from geoskel_ops.cli.endings import exit_status

MAX_PAIRS = {"cpu": 3e9, "cuda": 1e12}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    add("--suite", nargs="+", choices=SUITES, help="default: main, or none with --data")
    add("--data", type=Path, metavar="DIR", help="a folder of real labels to use as targets")
    add("--work", nargs="+", choices=WORKS, default=WORKS)
    add("--size", nargs="+", help="only these of the suite's sizes, such as 8x256x256")
    add("--prediction", nargs="+", choices=PREDICTIONS, default=list(PREDICTIONS))
    add("--peer", nargs="*", choices=NAMES, default=NAMES, help="with no name, only our ops are timed")
    add("--seconds", type=float, default=0.5, help="time spent on each median (default: %(default)s)")
    add("--max-pairs", type=float, help="skip dense peers above this many pixels x targets (3e9; GPU 1e12)")
    add("--out", type=Path, metavar="DIR", help="default: a new folder in benchmarks/results")
    add("--list", action="store_true", help="print the cases and run nothing")
    return parser


def select_cases(args: argparse.Namespace) -> list[Case]:
    suites = args.suite or ([] if args.data else ["main"])
    cases = [case for suite in suites for case in SUITES[suite](args.device)]
    if args.data:
        cases += data_cases(args.data, args.device)
    chosen = [
        case
        for case in cases
        if case.work in args.work and case.prediction in args.prediction and (not args.size or case.size in args.size)
    ]
    if not chosen:
        raise ValueError("no case passes these filters; run with --list and without them to see the cases")
    return chosen


def run(cases: list[Case], args: argparse.Namespace, out: Path) -> list[report.Row]:
    """Saves after each measurement, so an interrupted run keeps what it has."""
    max_pairs = MAX_PAIRS[args.device] if args.max_pairs is None else args.max_pairs
    settle_allocator()
    rows = []
    for number, case in enumerate(cases, 1):
        print(f"[{number}/{len(cases)}] {report.describe_case(case)}", file=sys.stderr)
        rows.append(report.Row(case))
        for result in compare(case, args.device, args.peer, args.seconds, max_pairs):
            print(f"    {report.describe_result(result)}", file=sys.stderr)
            rows[-1].results.append(result)
            report.save_text(rows, args.device, out)
    if any(row.times for row in rows):
        report.save_plot(rows, args.device, out)
    return rows


def benchmark() -> None:
    parser = make_parser()
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: torch sees no GPU")
    if not args.seconds >= 0:
        parser.error(f"--seconds must not be negative, but is {args.seconds}")
    out = args.out or Path(__file__).parent / "results" / time.strftime(f"%Y%m%d-%H%M%S-{args.device}")
    cases = select_cases(args)
    if args.list:
        print("\n".join(f"{case.suite}\t{case.work}\t{report.describe_case(case)}" for case in cases))
        return
    out.mkdir(parents=True, exist_ok=True)

    os.environ.setdefault("PYKEOPS_VERBOSE", "0")
    # Every shape is compiled anew. Past its limit torch.compile would quietly run eagerly.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 10_000
    print(f"Saving in {out}", file=sys.stderr)
    rows = run(cases, args, out)
    print(f"\n{report.table(rows, args.device)}\nSaved in {out}")
    if any(result.is_fault for row in rows for result in row.results):
        raise ValueError("an op failed, or a peer disagreed with it; the lines under the table say which")


def main() -> int:
    return exit_status("loss_speed", benchmark, "What was measured is saved.")


if __name__ == "__main__":
    sys.exit(main())
