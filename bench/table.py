"""Times each workload in each mode, and prints Markdown tables: overhead first, then real work.

Beside a peer, the two run by turns and a cell is limpid's time over the peer's, so below 1 limpid is
faster. Each side's quickest round counts, since a busy host only ever adds time. `compiled` and
`frozen` are set against libtorch's eager mode. Checksums must agree.
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

MODES = ["eager", "mutations", "mutations_and_views", "compiled", "frozen"]
# These do next to no arithmetic, so they time the way through the library.
OVERHEAD = ("tiny_", "kv_update_")
TOLERANCE = 2e-3
# libtorch takes its large buffers from malloc, and is spared their page faults.
AT_ITS_BEST = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**31)}


def run(program: Path, workload: str, mode: str, threads: int) -> tuple[float, float]:
    """The nanoseconds of an iteration, and the checksum."""
    extra = AT_ITS_BEST if program.name == "workloads_libtorch" else {}
    line = subprocess.check_output([program, workload, mode, str(threads)], env=os.environ | extra)
    time, checksum = line.split()[-2:]
    return float(time), float(checksum)


def spelt(nanoseconds: float) -> str:
    for unit in ("ns", "µs"):
        if nanoseconds < 999.5:
            return f"{nanoseconds:.3g} {unit}"
        nanoseconds /= 1000
    return f"{nanoseconds:.3g} ms"


@functools.cache
def offered_by(program: Path) -> dict[str, list[str]]:
    """Its workloads, and the modes of each."""
    listing = subprocess.check_output([program, "--list"], text=True)
    return {name: modes for name, *modes in map(str.split, listing.splitlines())}


def peer_of(options: argparse.Namespace, workload: str, mode: str) -> tuple[Path, str] | None:
    """The program and mode to compare with."""
    if options.baseline:
        modes = offered_by(options.baseline).get(workload, [])
        mode = "compiled" if mode == "frozen" and mode not in modes else mode
        return (options.baseline, mode) if mode in modes else None
    if options.libtorch:
        return options.libtorch, "eager" if mode in ("compiled", "frozen") else mode
    return None


def measure(options: argparse.Namespace, workload: str) -> dict[str, list[float]]:
    """For each mode, limpid's time and then any of the peer's."""
    pairs = {
        mode: [side for side in [(options.limpid, mode), peer_of(options, workload, mode)] if side]
        for mode in options.modes
        if mode in offered_by(options.limpid)[workload]
    }
    sides = list(dict.fromkeys(side for pair in pairs.values() for side in pair))
    times = defaultdict(list)
    checksums = []
    for program, mode in sides * options.rounds:
        time, checksum = run(program, workload, mode, options.threads)
        times[program, mode].append(time)
        checksums.append(checksum)
        if not abs(checksum - checksums[0]) <= TOLERANCE:
            sys.exit(f"{workload}, {mode}: {program} gives {checksum}, not {checksums[0]}")
    return {mode: [min(times[side]) for side in pair] for mode, pair in pairs.items()}


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_table(options: argparse.Namespace, title: str, workloads: list[str]) -> None:
    print()
    print_row(title, *options.modes)
    print_row(*["---"] * (1 + len(options.modes)))
    ratios: dict[str, list[float]] = defaultdict(list)
    for workload in workloads:
        cells = dict.fromkeys(options.modes, "")
        for mode, (own, *peer) in measure(options, workload).items():
            cells[mode] = f"{own / peer[0]:.2g} ({spelt(own)})" if peer else spelt(own)
            ratios[mode] += [own / time for time in peer]
        print_row(workload, *cells.values())
    if any(ratios.values()):
        means = [ratios[m] and f"{statistics.geometric_mean(ratios[m]):.2g}" for m in options.modes]
        print_row("geometric mean", *[mean or "" for mean in means])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--limpid", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--libtorch", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "--baseline", type=Path, metavar="PROGRAM", help="another build's workloads_limpid, as peer"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--workloads", nargs="+", metavar="NAME")
    options = parser.parse_args()
    offered = offered_by(options.limpid)
    if unknown := set(options.workloads or []) - offered.keys():
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    chosen = options.workloads or offered
    for title, is_overhead in ("overhead", True), ("real work", False):
        if workloads := [name for name in chosen if name.startswith(OVERHEAD) == is_overhead]:
            print_table(options, title, workloads)


if __name__ == "__main__":
    main()
