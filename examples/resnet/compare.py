#!/usr/bin/env python3
"""Checks the resnet example against the same network in PyTorch. Needs torch and safetensors."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

TOLERANCE = 1e-3


def reference(weights: dict[str, torch.Tensor], images: torch.Tensor) -> torch.Tensor:
    def layer(x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        kernel = weights[f"{conv}.weight"]
        parts = [weights[f"{norm}.{p}"] for p in ("running_mean", "running_var", "weight", "bias")]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return F.batch_norm(x, parts[0], parts[1], parts[2], parts[3])

    x = F.max_pool2d(layer(images, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{i}" for stage in (1, 2, 3, 4) for i in (0, 1)):
        halves = f"{block}.downsample.0.weight" in weights
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1).relu()
        if halves:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + layer(y, f"{block}.conv2", f"{block}.bn2", 1)).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built example, such as build/examples/resnet")
    parser.add_argument("model", help="the model's folder")
    parser.add_argument("images", nargs="+")
    parser.add_argument("--modes", nargs="+", default=["eager", "mutations", "mutations_and_views"])
    args = parser.parse_args()

    weights = load_file(Path(args.model) / "model.safetensors")
    agreed = True
    for mode in args.modes:
        with tempfile.TemporaryDirectory() as folder:
            file = str(Path(folder) / "run.safetensors")
            options = ["--model", args.model, "--mode", mode, "--logits", file]
            subprocess.run([args.program, *options, "--", *args.images], check=True)
            run = load_file(file)
        difference = float((run["logits"] - reference(weights, run["inputs"])).abs().max())
        print(f"{mode}: logits differ by at most {difference:.1e}")
        agreed &= difference <= TOLERANCE
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
