"""Times each workload in each mode, and prints a Markdown table.

Beside libtorch, the two run by turns and a cell is limpid's median time over libtorch's, so below 1
limpid is faster. `compiled` is set against libtorch's eager mode. Checksums must agree.
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

MODES = ["eager", "mutations", "mutations_and_views", "compiled"]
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


def measure(options: argparse.Namespace, workload: str, modes: list[str]) -> dict[str, list[float]]:
    """For each mode, limpid's median time and then any of libtorch's."""
    sides = [(options.limpid, mode) for mode in modes]
    peer_modes = {mode: "eager" if mode == "compiled" else mode for mode in modes}
    if options.libtorch:
        sides += [(options.libtorch, mode) for mode in dict.fromkeys(peer_modes.values())]
    times = defaultdict(list)
    checksums = []
    for program, mode in sides * options.rounds:
        time, checksum = run(program, workload, mode, options.threads)
        times[program, mode].append(time)
        checksums.append(checksum)
        if not abs(checksum - checksums[0]) <= TOLERANCE:
            sys.exit(f"{workload}, {mode}: {program.name} gives {checksum}, not {checksums[0]}")
    return {
        mode: [
            statistics.median(times[side])
            for side in [(options.limpid, mode), (options.libtorch, peer_modes[mode])]
            if side in times
        ]
        for mode in modes
    }


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--limpid", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--libtorch", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--workloads", nargs="+", metavar="NAME")
    options = parser.parse_args()
    listing = subprocess.check_output([options.limpid, "--list"], text=True)
    offered = {name: modes for name, *modes in map(str.split, listing.splitlines())}
    if unknown := set(options.workloads or []) - offered.keys():
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")

    print_row("workload", *options.modes)
    print_row(*["---"] * (1 + len(options.modes)))
    ratios: dict[str, list[float]] = defaultdict(list)
    for workload in options.workloads or offered:
        found = measure(options, workload, [m for m in options.modes if m in offered[workload]])
        cells = dict.fromkeys(options.modes, "")
        for mode, (own, *peer) in found.items():
            cells[mode] = f"{own / peer[0]:.2g} ({spelt(own)})" if peer else spelt(own)
            ratios[mode] += [own / time for time in peer]
        print_row(workload, *cells.values())
    if options.libtorch:
        means = [ratios[m] and f"{statistics.geometric_mean(ratios[m]):.2g}" for m in options.modes]
        print_row("geometric mean", *[mean or "" for mean in means])


if __name__ == "__main__":
    main()
