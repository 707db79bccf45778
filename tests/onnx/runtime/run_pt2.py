#!/usr/bin/env python3
"""run_pt2.py LIMPID MODEL.pt2 IN0 OUT0 IN1 OUT1 ...

As the program run_pt2, but `LIMPID onnx` converts the model once, and ONNX Runtime makes the calls.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before the runtime is loaded.

import numpy as np
import onnxruntime
from safetensors.numpy import load_file, save_file


def held_bytes(model: str) -> dict[str, bytes]:
    """An ONNX model has no first values for the buffers that it writes, but the archive has."""
    with zipfile.ZipFile(model) as archive:
        return {
            name: archive.read(f"{Path(config).parent}/{entry['path_name']}")
            for config in archive.namelist()
            if config.endswith("_config.json")
            for name, entry in json.loads(archive.read(config))["config"].items()
        }


def main(limpid: str, model: str, *files: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        converted = f"{folder}/model.onnx"
        options = ["--max-size", "64", "--freeze-buffers"]
        if status := subprocess.call([limpid, "onnx", model, converted, *options]):
            return status
        session = onnxruntime.InferenceSession(converted)
    held, state, arguments = held_bytes(model), {}, []
    for each in session.get_inputs():
        if each.name in held:
            dtype = each.type.removeprefix("tensor(")[:-1].replace("float", "single")
            state[each.name] = np.frombuffer(held[each.name], dtype).reshape(each.shape)
        else:
            arguments.append(each.name)
    names = [each.name for each in session.get_outputs()]
    for given, written in zip(files[::2], files[1::2], strict=True):
        feeds = {arguments[int(key)]: array for key, array in load_file(given).items()}
        outputs = dict(zip(names, session.run(names, state | feeds), strict=True))
        state = {name: outputs[f"{name}.new"] for name in state}
        results = [name for name in names if not name.endswith(".new")]
        save_file({str(i): outputs[name] for i, name in enumerate(results)}, written)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
