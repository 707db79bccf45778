"""Compares GPT-2 and SmolLM2 in 8 and 4 bits with llama.cpp: decoding, prompts and perplexity.

The sides run by turns. A ratio is the median over the rounds of limpid's time over the other's, so
below 1 limpid is faster. llama.cpp's files are made by its own tools, and kept.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from safetensors.numpy import load_file, save_file

MODELS = {"gpt2": "openai-community/gpt2", "llama": "HuggingFaceTB/SmolLM2-135M-Instruct"}
TOKENS = 128
WINDOW = 512


@dataclass
class Format:
    name: str
    bits: int
    arguments: tuple[str, ...]


# At Q4_0 llama.cpp keeps a tied embedding in 6 bits if its rows are a multiple of 256 long, as
# GPT-2's are, and else in 8. limpid keeps it in 8.
FORMATS = {"llama": [Format("Q8_0", 8, ("Q8_0",)), Format("Q4_0", 4, ("Q4_0",))]}
FORMATS["gpt2"] = [
    *FORMATS["llama"],
    Format("Q4_0, embedding Q8_0", 4, ("--token-embedding-type", "q8_0", "Q4_0")),
]


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done


class Peer:
    """One model in llama.cpp."""

    def __init__(self, root: Path, folder: Path, kept: Path, form: Format) -> None:
        self.programs = root / "build" / "bin"
        self.file = kept / f"{folder.name}-{'-'.join(form.arguments)}.gguf"
        if self.file.exists():
            return
        kept.mkdir(parents=True, exist_ok=True)
        floats, partial = kept / f"{folder.name}.gguf", kept / "partial.gguf"
        if not floats.exists():
            convert(root, folder, partial)
            partial.rename(floats)
        *options, kind = form.arguments
        run(self.programs / "llama-quantize", *options, floats, partial, kind)
        partial.rename(self.file)

    def decode(self, threads: int) -> float:
        options = ("-p", 0, "-n", TOKENS, "-r", 1, "-t", threads, "-o", "json")
        report = json.loads(run(self.programs / "llama-bench", "-m", self.file, *options).stdout)
        return float(report[0]["avg_ns"]) * 1e-9 / TOKENS

    def perplexity(self, text: Path, windows: int) -> float:
        options = ("-f", text, "--no-escape", "-c", WINDOW, "-b", WINDOW, "--chunks", windows)
        done = run(self.programs / "llama-perplexity", "-m", self.file, *options)
        found = re.search(r"Final estimate: PPL = (\S+)", done.stdout + done.stderr)
        return float(found[1]) if found else sys.exit(f"no perplexity:\n{done.stderr[-2000:]}")


def convert(root: Path, folder: Path, file: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if folder.name == "gpt2":  # The converter refuses the causal masks in this checkpoint.
            weights = load_file(folder / "model.safetensors")
            folder = Path(shutil.copytree(folder, Path(scratch, "gpt2")))
            wanted = {name: w for name, w in weights.items() if not name.endswith(".attn.bias")}
            save_file(wanted, folder / "model.safetensors")
        converter = root / "convert_hf_to_gguf.py"
        run(sys.executable, "-B", converter, folder, "--outtype", "f32", "--outfile", file)


class Probe(subprocess.Popen[str]):
    """One model in limpid."""

    def __init__(self, program: Path, kind: str, folder: Path, bits: int) -> None:
        pipe = subprocess.PIPE
        super().__init__([program, kind, folder, str(bits)], stdin=pipe, stdout=pipe, text=True)
        self.ask("prompt", 1, TOKENS)

    def ask(self, *words: object) -> float:
        assert self.stdout
        print(*words, file=self.stdin, flush=True)
        return float(self.stdout.readline() or sys.exit(f"{self.args!r} failed"))


def ratio(pairs: list[tuple[float, float]]) -> str:
    ours, theirs = (median(times) * 1e3 for times in zip(*pairs, strict=True))
    return f"{median(a / b for a, b in pairs):.2f} ({ours:.3g} / {theirs:.3g} ms)"


def compare(kind: str, folder: Path, given: argparse.Namespace) -> None:
    kept, rounds = given.cache / "gguf", range(given.rounds)
    peers = [(form, Peer(given.llama, folder, kept, form)) for form in FORMATS[kind]]
    with ExitStack() as stack:
        ours = {b: stack.enter_context(Probe(given.probe, kind, folder, b)) for b in (32, 8, 4)}
        for form, peer in peers:
            probe, cells = ours[form.bits], [folder.name, form.name]
            for n in given.threads if rounds else ():
                cells.append(
                    ratio([(probe.ask("decode", n, TOKENS), peer.decode(n)) for _ in rounds])
                )
                prompts = [
                    (probe.ask("prompt", n, TOKENS), ours[32].ask("prompt", n, TOKENS))
                    for _ in rounds
                ]
                cells.append(ratio(prompts))
            if given.windows:
                own = probe.ask("perplexity", max(given.threads), given.windows, given.text)
                other = peer.perplexity(given.text, given.windows)
                cells.append(f"{own / other:.3f} ({own:.2f} / {other:.2f})")
            print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench llama", description=__doc__)
    for name in ("--llama", "--probe", "--cache"):
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5, help="0 leaves out the times")
    parser.add_argument(
        "--text",
        type=Path,
        default=Path("/usr/share/common-licenses/GPL-3"),
        help="for the perplexity",
    )
    parser.add_argument(
        "--windows",
        type=int,
        default=8,
        help=f"the most windows of {WINDOW} tokens; 0 leaves out the perplexity",
    )
    given = parser.parse_args()
    if given.windows and not given.text.is_file():
        parser.error(f"expected a text file for --text, got {given.text}")
    jobs = ("decoding over llama.cpp", "prompt over float32") if given.rounds else ()
    titles = ["model", "llama.cpp's format"]
    titles += [f"{job}, threads: {n}" for n in given.threads for job in jobs]
    titles += ["perplexity over llama.cpp"] if given.windows else []
    print("|", " | ".join(titles), "|\n" + "| --- " * len(titles) + "|", flush=True)
    for kind in given.models:
        compare(kind, given.cache / MODELS[kind], given)


if __name__ == "__main__":
    main()
