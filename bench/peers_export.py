"""Writes what a row of peers.py needs: PROGRAM CACHE ROW FOLDER, where PROGRAM is peers.cpp's.

FOLDER gets the inputs, any .pt2 file for limpid, and the ONNX models for the peer: PyTorch's export
as it is, and with the patterns replaced that onnxscript knows ONNX Runtime to have an operator for.
"""

import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import pt2
import torch
import transformers
from onnxscript.rewriter.ort_fusions import optimize_for_ort
from safetensors.torch import load_file
from torch import Tensor

PROMPT = 128


class Gpt2(torch.nn.Module):  # type: ignore[misc]
    """As in models.h. Attention is ONNX Runtime's own operator, which need not copy the cache."""

    def __init__(self, folder: Path, start: int) -> None:
        super().__init__()
        self.model, self.start = pt2.pretrained(transformers.GPT2Model, folder).eval(), start

    def forward(self, tokens: Tensor, *caches: Tensor) -> tuple[Tensor, ...]:
        model, end, written = self.model, self.start + len(tokens), []
        lengths = torch.tensor([end - 1], dtype=torch.int32), torch.tensor(end, dtype=torch.int32)
        x = (model.wte(tokens) + model.wpe.weight[self.start : end])[None]
        for block, keys, values in zip(model.h, caches[::2], caches[1::2], strict=True):
            attention, mlp = block.attn, block.mlp
            mixed, *cache = torch.onnx.ops.symbolic_multi_out(
                "com.microsoft::GroupQueryAttention",
                (project(attention.c_attn, block.ln_1(x)), None, None, keys, values, *lengths),
                {"num_heads": attention.num_heads, "kv_num_heads": attention.num_heads},
                dtypes=[x.dtype] * 3,
                shapes=[x.shape, keys.shape, values.shape],
                version=1,
            )
            x = x + project(attention.c_proj, mixed)
            hidden = torch.nn.functional.gelu(project(mlp.c_fc, block.ln_2(x)), approximate="tanh")
            x = x + project(mlp.c_proj, hidden)
            written += cache
        return torch.nn.functional.linear(model.ln_f(x[:, -1]), model.wte.weight), *written


def project(layer: Any, x: Tensor) -> Tensor:
    return x @ layer.weight + layer.bias


def resnet18(weights: list[Tensor]) -> pt2.Positional:
    """transformers keeps the weights in the order of models.h."""
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    model = transformers.ResNetForImageClassification(config)
    state = [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
    for tensor, weight in zip(state, weights, strict=True):
        tensor.copy_(weight)
    return pt2.Positional(model, "pixel_values")


def workload(program: str, cache: Path, row: str) -> tuple[Any, tuple[Tensor, ...]]:
    """The module that does a workload's work, if it is a model, and that module's inputs."""
    with tempfile.TemporaryDirectory() as scratch:
        pt2.output_of(program, row, file := Path(scratch, "inputs"))
        named = load_file(file)
    inputs = [named[str(i)] for i in range(len(named))]
    if row == "resnet18":
        return resnet18(inputs[1:]), (inputs[0],)
    if row.startswith("gpt2"):
        model = Gpt2(cache / "openai-community/gpt2", PROMPT if row == "gpt2_decode" else 0)
        return model, (inputs[1], *(tensor for tensor in inputs if tensor.dim() == 4))
    return None, tuple(inputs)


def main(program: str, cache: Path, row: str, folder: Path) -> None:
    pt2.quieten()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    torch.manual_seed(0)
    if model := next((name for name in pt2.MODELS if Path(name).name == row), None):
        case = pt2.MODELS[model](cache / model)
        (folder / "model.pt2").symlink_to(pt2.exported(case, cache, row))
        module, inputs = case.module, case.inputs
    else:
        module, inputs = workload(program, cache, row)
    pt2.saved(inputs, folder / "inputs.safetensors")
    if module:
        onnx = torch.onnx.export(module.eval(), inputs, opset_version=20, verbose=False)
        onnx.save(folder / "plain.onnx", external_data=False)
        onnx.model, _ = optimize_for_ort(onnx.model)
        onnx.save(folder / "fused.onnx", external_data=False)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3], Path(sys.argv[4]))
