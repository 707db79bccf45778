"""A peer's side of peers.py: MODEL THREADS RESULTS DATA, where MODEL is an ONNX file or `adam`.

Every side makes four calls, saves the results of the last (or the inputs, if there are none) and
prints a line. Then each line that it reads is a turn: it calls for that many seconds, and prints
the median call's seconds.
"""

import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save_file

FIRST_CALLS = 4
# A call, and what gives its results as arrays.
Side = tuple[Callable[[], object], Callable[[], list[Any]]]


def onnx_runtime(model: str, threads: int, inputs: list[Any]) -> Side:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    values = [ort.OrtValue.ortvalue_from_numpy(array) for array in inputs]
    binding = session.io_binding()
    for argument, value in zip(session.get_inputs(), values, strict=True):
        binding.bind_ortvalue_input(argument.name, value)
    result, *caches = session.get_outputs()
    binding.bind_output(result.name)
    # A cache is written in place, as in limpid.
    for cache, value in zip(caches, values[1:]):
        binding.bind_ortvalue_output(cache.name, value)
    return lambda: session.run_with_iobinding(binding), lambda: binding.copy_outputs_to_cpu()[:1]


def adam(state: list[Any]) -> None:
    """The workload of that name."""
    step_size, correction = 1e-3 / (1 - 0.9**100), (1 - 0.999**100) ** 0.5
    for i in range(0, len(state), 4):
        param, grad, mean, square = state[i : i + 4]
        mean.mul_(0.9).add_(grad, alpha=1 - 0.9)
        square.mul_(0.999).addcmul_(grad, grad, value=1 - 0.999)
        param.addcdiv_(mean, square.sqrt().div_(correction).add_(1e-8), value=-step_size)


def inductor(threads: int, inputs: list[Any]) -> Side:
    # conda-forge's PyTorch links SLEEF apart. Unless it is loaded, here and in the processes that
    # try out the compiler, Inductor finds no vector instructions.
    if (sleef := Path(sys.base_prefix, "lib/libsleef.so")).exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        os.environ["LD_PRELOAD"] = str(sleef)
    if os.environ.get("LIMPID_CPU") == "avx2":
        os.environ["ATEN_CPU_CAPABILITY"] = "avx2"
    import torch
    from torch._inductor.utils import run_and_get_code

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    state = [torch.tensor(array) for array in inputs]
    step = torch.compile(adam, fullgraph=True, options={"compile_threads": 1})
    _, sources = run_and_get_code(step, [tensor.clone() for tensor in state])
    if not any("Vectorized<float>" in source for source in sources):
        sys.exit("Inductor wrote no vector code, so its time would mean nothing")
    return lambda: step(state), lambda: [tensor.numpy() for tensor in state]


def main(model: str, threads: str, file: str, data: str) -> None:
    arrays = load_file(data)
    inputs = [arrays[str(i)] for i in range(len(arrays))]
    if model == "adam":
        call, results = inductor(int(threads), inputs)
    else:
        call, results = onnx_runtime(model, int(threads), inputs)
    for _ in range(FIRST_CALLS):
        call()
    save_file({str(i): array for i, array in enumerate(results())}, file)
    print("ready", flush=True)
    for line in sys.stdin:
        times: list[float] = []
        while not times or sum(times) < float(line):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        print(statistics.median(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
