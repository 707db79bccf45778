"""Compares limpid with PyTorch's eager mode on the workloads of broad.txt.

Each row is exported once, and broad_probe.cpp runs the export. The results must agree. The two are
timed by turns, and the ratio is limpid's time over PyTorch's, so below 1 limpid is faster. After
it come limpid's time, and its share of the speed at which the row's inputs and results stream.
"""

import argparse
import hashlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

# Of the largest difference, over the largest element, by the bytes of a float.
TOLERANCES = {2: 2e-2, 4: 2e-4, 8: 1e-10}
CALLS = 3
SLOW = 1.1

NAMES = {
    "torch": torch,
    "F": torch.nn.functional,
    "f16": partial(torch.randn, dtype=torch.float16),
    "bf16": partial(torch.randn, dtype=torch.bfloat16),
    "f32": torch.randn,
    "f64": partial(torch.randn, dtype=torch.float64),
    "last": lambda n, c, *rest: torch.randn(n, *rest, c).movedim(-1, 1),
    "pos": lambda *sizes: torch.rand(sizes) + 0.5,
    "ints": lambda bound, *sizes: torch.randint(bound, sizes),
    "mask": lambda *sizes: torch.rand(sizes) < 0.5,
}


@dataclass
class Row:
    family: str
    text: str


class Timing(NamedTuple):
    ratio: float
    seconds: float
    share_of_streaming: float

    def __str__(self) -> str:
        return f"{self.ratio:6.2f} {self.seconds * 1e6:7.0f} µs {self.share_of_streaming:5.0%}"


def read_rows(file: Path) -> Iterator[Row]:
    family = ""
    for line in file.read_text().splitlines():
        if line.startswith("["):
            family = line.strip("[]")
        elif line and not line.startswith("#"):
            yield Row(family, line)


class Workload(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, text: str) -> None:
        super().__init__()
        expression, inputs = text.removeprefix("grad ").split(";")
        torch.manual_seed(0)
        named = eval(f"dict({inputs})", NAMES)
        self.function = eval(f"lambda {', '.join(named)}: {expression}", NAMES)
        self.inputs = tuple(named.values())
        self.leaves = [x for x in self.inputs if text.startswith("grad ") and x.is_floating_point()]
        self.seed = torch.randn_like(self.function(*self.inputs)) if self.leaves else None
        for leaf in self.leaves:
            leaf.requires_grad_()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        results = self.function(*inputs)
        return (results,) if isinstance(results, Tensor) else tuple(results)

    def run(self) -> tuple[Tensor, ...]:
        results = self.forward(*self.inputs)
        if self.leaves:
            results += torch.autograd.grad(results, self.leaves, self.seed)
        return results

    def export(self, file: Path) -> None:
        program = torch.export.export(self, self.inputs)
        program.example_inputs = None
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.export.save(program, draft := file.with_name(f"partial-{os.getpid()}.pt2"))
        draft.rename(file)

    def save_inputs(self, file: Path) -> None:
        """Safetensors has no strides, so a tensor goes in memory's order, with the way back."""
        named = {str(i): x for i, x in enumerate(self.inputs)}
        if self.leaves:
            named["seed"] = self.seed
        saved = {}
        for name, x in named.items():
            order = torch.tensor(x.stride(), dtype=torch.int64).argsort(descending=True)
            saved[name] = x.detach().permute(order.tolist()).contiguous()
            saved[f"{name}.order"] = order.argsort()
        save_file(saved, file)


class Probe:
    def __init__(self, *command: str) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)

    def ask(self, request: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin)
        return float(self.process.stdout.readline() or sys.exit("the probe has stopped"))


def agrees(got: Tensor, expected: Tensor) -> bool:
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return False
    if not expected.is_floating_point():
        return bool(got.equal(expected))
    return bool((got - expected).abs().max() <= TOLERANCES[got.itemsize] * expected.abs().max())


def streaming(read: int, written: int) -> Callable[[], object]:
    """The plainest work that moves so many bytes: a copy, and then a sum or a fill of the rest."""
    source, target = torch.ones(read // 4), torch.ones(written // 4)
    both = min(len(source), len(target))
    parts = source[:both], source[both:], target[:both], target[both:]
    return lambda: (parts[2].copy_(parts[0]), parts[1].sum(), parts[3].zero_())


def quickest(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=CALLS))


def measure(options: argparse.Namespace, row: Row, probe: Probe, scratch: Path) -> Timing | None:
    """The medians of the rounds, unless limpid fails or gives other results."""
    workload = Workload(row.text)
    name = hashlib.sha256(row.text.encode()).hexdigest()[:16]
    program = options.cache / f"broad-{torch.__version__}" / f"{name}.pt2"
    if not program.exists():
        workload.export(program)
    workload.save_inputs(scratch / "inputs")
    if not probe.ask(f"load {program}"):
        return None
    got = load_file(scratch / "results")
    if not all(agrees(got[str(i)], expected) for i, expected in enumerate(workload.run())):
        return None
    # Idle threads spin for a while, which would take a core from the other side.
    pause = 0.01 if options.threads > 1 else 0
    read = [*workload.inputs, *([workload.seed] if workload.leaves else [])]
    stream = streaming(sum(x.nbytes for x in read), sum(x.nbytes for x in got.values()))
    rounds = []
    for _ in range(options.rounds):
        time.sleep(pause)
        seconds = probe.ask(f"time {CALLS}")
        time.sleep(pause)
        rounds.append((seconds / quickest(workload.run), seconds, quickest(stream) / seconds))
    return Timing(*map(statistics.median, zip(*rounds, strict=True)))


def print_summary(timings: list[tuple[Timing, Row]]) -> None:
    print("\n| family | rows | geometric mean | worst |\n| --- | --- | --- | --- |")
    for family in [*dict.fromkeys(row.family for _, row in timings), "all"]:
        own = [timing.ratio for timing, row in timings if family in (row.family, "all")]
        print(f"| {family} | {len(own)} | {statistics.geometric_mean(own):.2f} | {max(own):.2f} |")
    slow = [(timing, row.text) for timing, row in timings if timing.ratio > SLOW]
    print(f"\nAbove {SLOW}: {len(slow)}")
    for timing, text in sorted(slow, reverse=True):
        print(f"{timing}  {text}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench broad", description=__doc__)
    for name in "--probe", "--cache":
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("filter", nargs="?", default="", help="a regex on `family: row`")
    parser.add_argument("--rows", type=Path, default=Path(__file__).with_suffix(".txt"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows = [
        r for r in read_rows(options.rows) if re.search(options.filter, f"{r.family}: {r.text}")
    ]
    if not rows:
        sys.exit(f"no row of {options.rows} matches {options.filter}")
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    if options.threads == 1:  # Cores can differ in speed, so both sides get the same one.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    level = torch.backends.cpu.get_cpu_capability()
    print(f"PyTorch {torch.__version__}, {level}; threads: {options.threads}\n")
    timings = []
    with tempfile.TemporaryDirectory() as scratch:
        probe = Probe(options.probe, scratch, str(options.threads))
        for row in rows:
            if timing := measure(options, row, probe, Path(scratch)):
                timings.append((timing, row))
            print(f"{timing or 'FAILED'!s:>23}  {row.text}", flush=True)
    if timings:
        print_summary(timings)
    if len(timings) < len(rows):
        sys.exit(f"{len(rows) - len(timings)} rows were refused, or differ from PyTorch")


if __name__ == "__main__":
    main()
