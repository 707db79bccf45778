#!/usr/bin/env python3
"""Runs limpid's ONNX exports through onnx.checker and ONNX Runtime. `./dev onnx-check` calls it."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before the runtime is loaded.

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from safetensors import safe_open

Array = Any
Json = dict[str, Any]
# The group that a check counts in, its name, its model, and what gives its largest difference.
Check = tuple[str, str, Path, Callable[["Model"], float]]

GROUPS = ["programs", "sizes", "numerics", "operators", "dynamic-operators", "edges"]
# The table has every operator, and so some that ONNX lacks. Their refusals are counted apart.
TABLE_GROUPS = ["operators", "dynamic-operators", "edges"]
LACKING = re.compile(r"ONNX cannot (draw|factorise|search)|cannot read the bits")
# How much of the rest of a group must agree, if not all. Some may be refused, but never wrong.
LEAST_SHARE = {"dynamic-operators": 0.95, "other cases": 0.95, "cases with view.dtype": 0}


class Model:
    def __init__(self, path: Path) -> None:
        onnx.checker.check_model(path, full_check=True)
        proto = onnx.load(path, load_external_data=False)
        self.metadata = {entry.key: entry.value for entry in proto.metadata_props}
        self.inputs = {value.name: value.type.tensor_type for value in proto.graph.input}
        self.optional = {weight.name for weight in proto.graph.initializer}
        self.outputs = {value.name: value.type.tensor_type for value in proto.graph.output}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(path, options)

    def __call__(self, feeds: dict[str, Array]) -> dict[str, Array]:
        """Binds memory, since `run` takes no bfloat16. That also checks the declared sizes."""
        binding = self.session.io_binding()
        fed = [name for name in self.inputs if name in feeds or name not in self.optional]
        inputs = {name: np.array(feeds[name], order="C") for name in fed}
        sizes = {name: int(array) for name, array in inputs.items() if is_integer(array)}
        for name, array in inputs.items():
            sizes |= {dim.dim_param: n for dim, n in zip(self.inputs[name].shape.dim, array.shape)}
        outputs = {name: blank(kind, sizes) for name, kind in self.outputs.items()}
        for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, array in arrays.items():
                element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
                bind(name, "cpu", 0, element, array.shape, array.ctypes.data)
        self.session.run_with_iobinding(binding)
        return outputs


def is_integer(array: Array) -> bool:
    return bool(array.ndim == 0 and array.dtype == np.int64)


def blank(kind: Any, sizes: dict[str, int] | None = None) -> Array:
    """The name of a dynamic axis is an expression over the sizes, which Python can read."""
    shape = [eval(d.dim_param, {}, sizes) if d.dim_param else d.dim_value for d in kind.shape.dim]
    return np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))


def compare(name: str, got: Array, want: Array, rtol: float, atol: float) -> float:
    """Raises unless the two agree, which integers must do exactly. Gives the largest difference."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise ValueError(f"{name} is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}")
    same, gap = got == want, np.zeros(got.shape)
    if "float" in want.dtype.name:
        got, want = got.astype(np.float64), want.astype(np.float64)
        gap = np.where(np.isfinite(got - want), np.abs(got - want), 0)
        limit = np.maximum(rtol * np.maximum(np.abs(got), np.abs(want)), atol)
        same = same | np.isnan(got) & np.isnan(want) | np.isfinite(got - want) & (gap <= limit)
    if not same.all():
        i = int(np.argmin(same))
        raise ValueError(f"{name}: element {i} is {got.flat[i]}, expected {want.flat[i]}")
    return float(gap.max(initial=0))


def replay(recording: Path, model: Model) -> float:
    """Makes the calls that limpid recorded. The model's own `x.new` is the next call's `x`."""
    with safe_open(recording, "numpy") as file:
        rtol, atol, calls = (float(file.metadata()[key]) for key in ("rtol", "atol", "calls"))
        are_logits = bool(file.metadata()["logits"])
        parts: dict[str, dict[str, Array]] = defaultdict(dict)
        for key in file.keys():
            part, name = key.split(" ", 1)
            parts[part][name] = file.get_tensor(key)
    state: dict[str, Array] = {}
    largest = 0.0
    for call in range(int(calls)):
        outputs = model(state | parts[f"in{call}"])
        state = {name.removesuffix(".new"): value for name, value in outputs.items()}
        for name, want in parts[f"out{call}"].items():
            largest = max(largest, compare(f"call {call}: {name}", outputs[name], want, rtol, atol))
            if are_logits and name == "output0":
                compare(f"call {call}: the choice", outputs[name].argmax(-1), want.argmax(-1), 0, 0)
    return largest


def array_of(values: list[Any], dtype_name: str) -> Array:
    dtype = np.dtype(ml_dtypes.bfloat16 if dtype_name == "bfloat16" else dtype_name)
    return np.array([float(v) for v in values] if "float" in dtype_name else values).astype(dtype)


def run_case(case: Json, model: Model) -> float:
    """Compares the results, and the inputs' memory once it has the new values, with PyTorch's."""
    flats = [array_of(storage["data"], storage["dtype"]) for storage in case["storages"]]
    # A program may grow a storage.
    flats = [np.concatenate([flat, np.zeros(4096, flat.dtype)]) for flat in flats]
    places = {}
    for i, spec in enumerate(case["inputs"]):
        flat = flats[spec["storage"]]
        start = spec["offset"] * flat.itemsize
        strides = [stride * flat.itemsize for stride in spec["strides"]]
        places[f"input{i}"] = np.ndarray(spec["sizes"], flat.dtype, flat, start, strides)
        for name in model.inputs:
            if name.startswith(f"input{i}.storage"):
                like = blank(model.inputs[name])
                offset = start + int(model.metadata[f"{name}.byte_offset"])
                places[name] = np.ndarray(like.shape, like.dtype, flat, offset)
    outputs = model(places)
    for name, place in places.items():
        if f"{name}.new" in outputs:
            place[...] = outputs[f"{name}.new"]

    tolerance = case.get("tolerance", {"rtol": 1e-5, "atol": 1e-6})
    largest = 0.0
    for i, spec in enumerate(case["expect"]["outputs"]):
        want = array_of(spec["values"], spec["dtype"]).reshape(spec["sizes"])
        largest = max(largest, compare(f"output{i}", outputs[f"output{i}"], want, **tolerance))
    for i, values in enumerate(case["expect"]["storages"]):
        want = array_of(values, case["storages"][i]["dtype"])
        largest = max(largest, compare(f"storage {i}", flats[i][: len(want)], want, **tolerance))
    return largest


def group_of(case: Json) -> str:
    if any(step["op"] in ("view.dtype", "view_copy.dtype") for step in case["steps"]):
        return "cases with view.dtype"
    if "grad" in case["tags"]:
        return "cases with gradients, forward"
    return "everyday cases" if "everyday" in case["tags"] else "other cases"


def case_checks(writer: str, folder: Path, source: Path) -> Iterator[Check]:
    files = sorted(source.glob("*.jsonl"))
    lines = [line for file in files for line in file.read_bytes().splitlines() if line]
    cases = [{"tags": []} | json.loads(line) for line in lines]
    cases = [c for c in cases if "error" not in c["expect"] and "data-dependent" not in c["tags"]]
    text = "".join(json.dumps(case) + "\n" for case in cases)
    subprocess.run([writer, "cases", folder], input=text.encode(), check=True)
    for i, case in enumerate(cases):
        yield group_of(case), case["name"], folder / f"{i}.onnx", partial(run_case, case)


def recorded_checks(writer: str, folder: Path, group: str, argument: str) -> Iterator[Check]:
    names = subprocess.check_output([writer, group, folder, argument], text=True).splitlines()
    for i, name in enumerate(names):
        yield group, name, folder / f"{i}.onnx", partial(replay, folder / f"{i}.safetensors")


def report(checks: Iterator[Check]) -> bool:
    """Prints a line for each fault and for each group, and says whether all is well."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    largest: dict[str, float] = defaultdict(float)
    for group, name, path, run in checks:
        verdict, refusal = "agree", path.with_suffix(".refused")
        if refusal.exists():
            is_lacking = group in TABLE_GROUPS and LACKING.search(refusal.read_text())
            verdict = "not in ONNX" if is_lacking else "refused"
        try:
            if verdict == "agree":
                largest[group] = max(largest[group], run(Model(path)))
        except Exception as fault:  # ONNX Runtime's errors have no base of their own.
            print(f"{name}: {' '.join(str(fault).split())[:300]}", flush=True)
            verdict = "wrong"
        counts[group][verdict] += 1
    well = bool(counts)
    for group, count in counts.items():
        tally = ", ".join(f"{n} {each}" for each, n in sorted(({"wrong": 0} | count).items()))
        gap = f"; largest difference {largest[group]:.1e}" if count.total() == 1 else ""
        print(f"{group}: {tally}{gap}", flush=True)
        expected = count["agree"] + count["refused"]
        has_enough = count["agree"] >= LEAST_SHARE.get(group, 1) * expected
        if not has_enough:
            print(f"{group}: too many were refused", flush=True)
        well &= count["wrong"] == 0 and has_enough
    return well


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("writer", help="the built write_onnx_samples")
    parser.add_argument("--cases", type=Path, help="a folder of conformance cases")
    parser.add_argument("--gpt2", help="the folder of GPT-2")
    parser.add_argument("--resnet", help="the folder of ResNet-18")
    parser.add_argument("--groups", nargs="*", default=GROUPS)
    parser.add_argument("--one-in", default="1", help="take one in so many rows of the table")
    args = parser.parse_args()

    sources = [partial(recorded_checks, group=each, argument=args.one_in) for each in args.groups]
    for group in ("resnet", "gpt2"):
        if model := getattr(args, group):
            sources.append(partial(recorded_checks, group=group, argument=model))
    if args.cases:
        sources.append(partial(case_checks, source=args.cases))

    print(f"onnx {onnx.__version__}, ONNX Runtime {onnxruntime.__version__}", flush=True)
    np.seterr(all="ignore")
    well = True
    for source in sources:
        with tempfile.TemporaryDirectory() as folder:
            well &= report(source(args.writer, Path(folder)))
    return 0 if well else 1


if __name__ == "__main__":
    sys.exit(main())
