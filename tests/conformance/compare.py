"""Runs cases in each mode of run_cases, and compares the answers with PyTorch's recorded results.

A case is one line of JSON: storages, windows on them, steps, and what PyTorch's eager mode gave.
"""

import argparse
import json
import lzma
import math
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Command = list[str | Path]

# These capture the program before it runs. No size may depend on data, and a capture that is
# refused has run none of the earlier steps.
SNAPSHOT_MODES = {"exported", "frozen"}
PURE_MODES = {"mutations", "mutations_and_views", "exported"}


def agree(got: Any, wanted: Any, rtol: float, atol: float) -> bool:
    """Numbers that are not finite are strings, and must be the same string."""
    if isinstance(got, list) and isinstance(wanted, list):
        return len(got) == len(wanted) and all(agree(*two, rtol, atol) for two in zip(got, wanted))
    if rtol and isinstance(got, int | float) and isinstance(wanted, int | float):
        return math.isclose(got, wanted, rel_tol=rtol, abs_tol=atol)
    return bool(got == wanted)


def addresses(tensor: Json) -> list[int]:
    """Where each element lies. A stride that leads to no element is left free."""
    found = [tensor["offset"]]
    for size, stride in zip(tensor["sizes"], tensor["strides"]):
        found = [start + i * stride for start in found for i in range(size)]
    return found


def observations(case: Json, result: Json) -> Iterator[tuple[str, Any, str]]:
    """All that a program could see of a result: a name, a value, and the dtype if it is data."""
    first_on = {number: f"storage {number}" for number in range(len(case["storages"]))}
    for name, output in zip(case["outputs"], result["outputs"], strict=True):
        yield f"the dtype and sizes of {name}", (output["dtype"], output["sizes"]), ""
        yield f"the values of {name}", output["values"], output["dtype"]
        if output["values"]:
            yield f"the storage of {name}", first_on.setdefault(output["storage"], name), ""
        if case.get("layout", True):
            yield f"the addresses of {name}", addresses(output), ""
    for before, after in zip(case["inputs"], result["inputs"], strict=True):
        yield f"the layout of {before['name']}", (after["sizes"], addresses(after)), ""
    for number, storage in enumerate(case["storages"]):
        yield f"storage {number}", result["storages"][number], storage["dtype"]
        if storage.get("requires_grad"):
            gradient = result["grads"][number] or [0] * len(storage["data"])
            yield f"the gradient of storage {number}", gradient, storage["dtype"]


def fault(case: Json, answer: Json, mode: str) -> str | None:
    if "error" in case["expect"]:
        return None if "error" in answer else "expected a refusal"
    if "error" in answer:
        return f"refused: {answer['error']}"
    tolerance = case.get("tolerance", {"rtol": 1e-5, "atol": 1e-6})
    pairs = zip(observations(case, answer), observations(case, case["expect"]))
    for (name, got, dtype), (_, wanted, _) in pairs:
        if not agree(got, wanted, **(tolerance if "float" in dtype else {"rtol": 0, "atol": 0})):
            return f"{name}: expected {wanted}, got {got}"
    if mode in PURE_MODES:
        if writes := [op for op in answer["ops"] if re.search(r"_(\.|$)|\.out$", op)]:
            return f"{', '.join(writes)} reached the backend"
    return None


def run(program: Command, mode: str, cases: list[Json]) -> subprocess.CompletedProcess[str]:
    lines = "".join(json.dumps(case | {"expect": None}) + "\n" for case in cases)
    return subprocess.run([*program, mode], input=lines, stdout=subprocess.PIPE, text=True)


def faults(runner: Command, checker: Command, mode: str, cases: list[Json]) -> Iterator[str]:
    done = run(runner, mode, cases)
    answers = done.stdout.splitlines()
    for case, answer in zip(cases, answers):
        if found := fault(case, json.loads(answer), mode):
            yield f"{case['name']}: {found}"
    if done.returncode or len(answers) != len(cases):
        where = cases[len(answers)]["name"] if len(answers) < len(cases) else "at the end"
        yield f"{where}: run_cases stopped with status {done.returncode}"
    refusals = [case for case in cases if "refused" in case.get("tags", [])]
    if refusals and mode not in SNAPSHOT_MODES:
        if (done := run(checker, mode, refusals)).returncode:
            yield f"check_refusals stopped with status {done.returncode}"
            yield from done.stdout.splitlines()


def read_cases(path: Path) -> list[Json]:
    data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    return [json.loads(line) for line in data.splitlines() if line]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds run_cases and check_refusals")
    parser.add_argument("files", type=Path, nargs="+", help=".jsonl or .jsonl.xz")
    parser.add_argument("--spread", action="store_true", help="run each case in only one mode")
    parser.add_argument("--emulator", action="append", default=[], help="a word of its command")
    options = parser.parse_args()
    runner = [*options.emulator, options.folder / "run_cases"]
    checker = [*options.emulator, options.folder / "check_refusals"]
    cases = [case for path in options.files for case in read_cases(path)]
    usage = subprocess.run(runner, capture_output=True, text=True).stderr
    modes = re.findall(r"\w+(?:\|\w+)+", usage)[0].split("|")
    passed = True
    for number, mode in enumerate(modes):
        chosen = cases[number :: len(modes)] if options.spread else cases
        if mode in SNAPSHOT_MODES:
            chosen = [case for case in chosen if "data-dependent" not in case.get("tags", [])]
        found = list(faults(runner, checker, mode, chosen))
        print(
            *found[:20], f"{mode}: {len(chosen)} cases, {len(found)} faults", sep="\n", flush=True
        )
        passed &= bool(chosen) and not found
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
