"""Times limpid beside ONNX Runtime on whole models, and beside Inductor on Adam's step.

Each side is a process, and they take short turns. A cell is the median over the rounds of limpid's
time over the peer's, so below 1 limpid is faster. The results must agree. Exports are kept.
"""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from safetensors.numpy import load_file
from table import AT_ITS_BEST, print_row, spelt

ROWS = ["gpt2_prompt", "gpt2_decode", "resnet18", "all-MiniLM-L6-v2", "resnet-50", "adam"]
MODES = ["compiled", "eager"]
# Of the largest difference, over the largest element.
TOLERANCE = 1e-4
TURN_SECONDS = 0.1
HERE = Path(__file__).parent
RESULTS = object()  # Stands in a command for the file that gets its results.


class Side:
    """Is stopped between its turns, so that its spinning threads take no other's time."""

    def __init__(self, process: subprocess.Popen[str], file: Path) -> None:
        self.process = process
        self.answer()
        self.results = load_file(file)

    def answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline() or sys.exit(f"{self.process.args!r} failed")
        self.process.send_signal(signal.SIGSTOP)
        return line

    def turn(self) -> float:
        print(TURN_SECONDS, file=self.process.stdin, flush=True)
        self.process.send_signal(signal.SIGCONT)
        return float(self.answer())


@contextmanager
def started(command: list[object]) -> Iterator[Side]:
    with tempfile.TemporaryDirectory() as scratch:
        file, pipe = Path(scratch, "results"), subprocess.PIPE
        words = [str(file if word is RESULTS else word) for word in command]
        with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as process:
            try:
                yield Side(process, file)
            finally:
                process.kill()


def race(row: str, commands: list[list[object]], rounds: int) -> tuple[list[list[float]], float]:
    """Each command's times, and the largest difference from the results of the first."""
    with ExitStack() as stack:
        sides = [stack.enter_context(started(command)) for command in commands]
        largest = 0.0
        for side in sides[1:]:
            for name, expected in sides[0].results.items():
                got = side.results[name]
                difference = float(abs(got - expected).max() / abs(expected).max())
                if got.shape != expected.shape or not difference <= TOLERANCE:
                    sys.exit(f"{row}: {side.process.args!r} differs by {difference:.1e}")
                largest = max(largest, difference)
        times: list[list[float]] = [[] for _ in sides]
        for number in range(rounds):
            for i in sorted(range(len(sides)), reverse=number % 2 == 1):
                times[i].append(sides[i].turn())
        return times, largest


def peer_command(options: argparse.Namespace, model: object, folder: Path) -> list[object]:
    python = options.torch if model == "adam" else sys.executable
    serve = ["env", *map("=".join, AT_ITS_BEST.items()), python, "-B", HERE / "peers_serve.py"]
    return [*serve, model, options.threads, RESULTS, folder / "inputs.safetensors"]


def limpid_command(options: argparse.Namespace, mode: str, folder: Path) -> list[object]:
    if (program := folder / "model.pt2").exists():
        data = folder / "inputs.safetensors"
        return [options.limpid, program, mode, options.threads, RESULTS, data]
    return [options.limpid, folder.name, mode, options.threads, RESULTS]


def exported(options: argparse.Namespace, row: str) -> Path:
    """The row's folder. Of its ONNX models it keeps the one that the peer runs fastest."""
    folder: Path = options.cache / "peers" / row
    if not folder.exists():
        print(f"exporting {folder}", file=sys.stderr)
        shutil.rmtree(draft := folder.with_name(f"{row}.partial"), ignore_errors=True)
        draft.mkdir(parents=True)
        export = [options.torch, "-B", HERE / "peers_export.py", options.limpid, options.cache]
        subprocess.run([*export, row, draft], check=True)
        if models := sorted(draft.glob("*.onnx")):
            commands = [peer_command(options, model, draft) for model in models]
            times, _ = race(row, commands, options.rounds)
            for _, slower in sorted(zip(map(statistics.median, times), models))[1:]:
                slower.unlink()
        draft.rename(folder)
    return folder


def measure(options: argparse.Namespace, row: str) -> list[str]:
    folder = exported(options, row)
    model = next(folder.glob("*.onnx"), row)
    commands = [limpid_command(options, mode, folder) for mode in options.modes]
    (peer, *own), difference = race(
        row, [peer_command(options, model, folder), *commands], options.rounds
    )
    ratios = [statistics.median(a / b for a, b in zip(times, peer)) for times in own]
    peer_time, *own_times = (spelt(1e9 * statistics.median(times)) for times in (peer, *own))
    return [
        f"{'Inductor' if row == 'adam' else 'ONNX Runtime'} ({peer_time})",
        *(f"{ratio:.2f} ({time})" for ratio, time in zip(ratios, own_times)),
        f"{difference:.0e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench peers", description=__doc__)
    for name in "--limpid", "--torch", "--cache":
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    options = parser.parse_args()
    os.environ["LIMPID_CACHE"] = str(options.cache)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(options.cache / "peers/inductor")
    print_row("row", "peer", *options.modes, "difference")
    print_row(*["---"] * (3 + len(options.modes)))
    for row in options.rows:
        print_row(row, *measure(options, row))


if __name__ == "__main__":
    main()
