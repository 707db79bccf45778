"""Exports four real checkpoints, and compares limpid on them with PyTorch's eager mode.

The results must agree, and so must the losses of fine-tuning. The two are timed by turns, and the
table gives limpid's median time over PyTorch's, so below 1 limpid is faster. Exports are kept.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from table import print_row
from torch import Tensor
from torch.export import Dim
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

# Of the largest difference, over the largest element.
TOLERANCE = 1e-4
SECONDS = 1
BATCH = Dim("batch", max=64)


class Positional(torch.nn.Module):  # type: ignore[misc]
    """Takes the model's inputs by position, and gives its first result."""

    def __init__(self, model: Any, *names: str) -> None:
        super().__init__()
        self.model, self.names = model.eval(), names
        # The loaded weights lie in a mapped file, at any alignment, which would slow PyTorch.
        for weight in self.parameters():
            weight.data = weight.data.clone()

    def forward(self, *inputs: Tensor) -> Tensor:
        result = self.model(**dict(zip(self.names, inputs, strict=True)))
        return result if isinstance(result, Tensor) else result[0]


@dataclass
class Case:
    module: Positional
    inputs: tuple[Tensor, ...]
    # An export fixes a size whose example is 1.
    example: tuple[Tensor, ...]
    dynamic: tuple[dict[int, Any], ...]
    strict: bool = False


def pretrained(kind: Any, folder: Path) -> Any:
    return kind.from_pretrained(folder, dtype=torch.float32)


def minilm(folder: Path) -> Case:
    """Eight sentences of 11 to 25 tokens."""
    mask = (torch.arange(25) < torch.arange(11, 26, 2)[:, None]).long()
    inputs = (torch.randint(1000, 20000, mask.shape) * mask, mask)
    module = Positional(pretrained(transformers.BertModel, folder), "input_ids", "attention_mask")
    return Case(module, inputs, inputs, ({0: BATCH, 1: Dim("length", max=512)},) * 2)


def resnet(folder: Path) -> Case:
    """One image."""
    model = pretrained(transformers.ResNetForImageClassification, folder)
    images = torch.randn(2, 3, 224, 224)
    return Case(Positional(model, "pixel_values"), (images[:1],), (images,), ({0: BATCH},))


def whisper(folder: Path) -> Case:
    """The encoder, on 30 seconds."""
    model = pretrained(transformers.WhisperModel, folder).encoder
    sounds = torch.randn(2, 80, 3000) / 2
    return Case(Positional(model, "input_features"), (sounds[:1],), (sounds,), ({0: BATCH},))


def smollm(folder: Path) -> Case:
    """One token, after a prompt of 36 that is in the cache."""
    model = pretrained(transformers.LlamaForCausalLM, folder)
    model.generation_config = transformers.GenerationConfig(cache_implementation="static")
    model.generation_config.use_cache = True
    decoder = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=128)
    module = Positional(decoder, "input_ids", "cache_position")
    tokens, places = torch.randint(1000, 20000, (1, 40)), torch.arange(40)
    with torch.no_grad():
        module(tokens[:, :36], places[:36])
    length = Dim("length", min=1, max=127)
    inputs, example = ((tokens[:, 36:end].clone(), places[36:end].clone()) for end in (37, 40))
    return Case(module, inputs, example, ({1: length}, {0: length}), strict=True)


# The first is also fine-tuned.
MODELS: dict[str, Callable[[Path], Case]] = {
    "sentence-transformers/all-MiniLM-L6-v2": minilm,
    "microsoft/resnet-50": resnet,
    "openai/whisper-tiny": whisper,
    "HuggingFaceTB/SmolLM2-135M-Instruct": smollm,
}


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def exported(case: Case, cache: Path, name: str) -> Path:
    file = cache / f"pt2-{torch.__version__}-{transformers.__version__}" / f"{name}.pt2"
    if not file.exists():
        print(f"exporting {file}", file=sys.stderr)
        program = torch.export.export(
            case.module, case.example, dynamic_shapes=(case.dynamic,), strict=case.strict
        )
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.export.save(program, draft := file.with_name("partial.pt2"))
        draft.rename(file)
    return file


def saved(inputs: tuple[Tensor, ...], file: Path, **others: Tensor) -> Path:
    save_file({str(i): tensor for i, tensor in enumerate(inputs)} | others, file)
    return file


def checked_difference(what: str, got: Tensor, expected: Tensor) -> float:
    difference = float((got - expected).abs().max() / expected.abs().max())
    if got.shape != expected.shape or not difference <= TOLERANCE:
        sys.exit(f"{what}: limpid differs from PyTorch by {difference:.1e}")
    return difference


def pytorch_milliseconds(case: Case) -> float:
    """As `limpid bench` has it: the median of five calls or more, after one to warm up."""
    times: list[float] = []
    while len(times) < 6 or sum(times[1:]) < SECONDS:
        start = time.perf_counter()
        with torch.inference_mode():
            case.module(*case.inputs)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:])


def limpid_milliseconds(options: argparse.Namespace, program: Path, inputs: Path) -> float:
    timing = ("--mode", "eager", "--seconds", SECONDS, "--threads", options.threads)
    table = output_of(options.limpid, "bench", program, "--inputs", inputs, *timing)
    _mode, _first, median, *_ = table.splitlines()[-1].split()
    return float(median)


def weight_bytes(case: Case) -> int:
    storages = [x.untyped_storage() for x in (*case.module.parameters(), *case.module.buffers())]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def measure(options: argparse.Namespace, case: Case, program: Path, scratch: Path) -> list[str]:
    inputs, outputs = saved(case.inputs, scratch / "inputs"), scratch / "outputs"
    output_of(options.limpid, "run", program, "--inputs", inputs, "--outputs", outputs)
    with torch.no_grad():
        expected = case.module(*case.inputs)
    difference = checked_difference(program.stem, load_file(outputs)["output0"], expected)
    rounds = [
        (limpid_milliseconds(options, program, inputs), pytorch_milliseconds(case))
        for _ in range(options.rounds)
    ]
    own, peer = map(statistics.median, zip(*rounds, strict=True))
    before, peak = map(float, output_of(options.probe, program).split())
    weights = weight_bytes(case)
    return [
        f"{difference:.1e}",
        f"{own / peer:.2f} ({own:.0f} ms)",
        f"{weights / 1e6:.0f} MB",
        f"{(peak - before) / weights:.2f}",
        f"{peak / weights:.2f}",
    ]


def fine_tune(options: argparse.Namespace, case: Case, program: Path, scratch: Path) -> str:
    """Takes the steps of pt2_probe.cpp in both."""
    target = torch.randn(len(case.inputs[0]), case.module.model.config.hidden_size) / 3
    lines = output_of(options.probe, program, saved(case.inputs, scratch / "data", target=target))
    losses, expected = torch.tensor([float(line) for line in lines.split()]), []
    optimizer = torch.optim.AdamW(case.module.parameters(), lr=1e-5, weight_decay=1e-2)
    for _ in losses:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(case.module(*case.inputs).mean(1), target)
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    difference = checked_difference("the losses", losses, torch.tensor(expected))
    return (
        f"{len(losses)} steps of AdamW take the loss of {program.stem} from {losses[0]:.4f} to "
        f"{losses[-1]:.4f}. The losses differ from PyTorch's by {difference:.1e}."
    )


def quieten() -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench pt2", description=__doc__)
    for name in "--limpid", "--probe", "--cache":
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    quieten()

    print(f"PyTorch {torch.__version__}; threads: {options.threads}\n")
    print_row("model", "difference", "time", "weights", "loading", "whole process")
    print_row(*["---"] * 6)
    tuning = ""
    with tempfile.TemporaryDirectory() as scratch:
        for model, make_case in MODELS.items():
            torch.manual_seed(0)
            case, name = make_case(options.cache / model), Path(model).name
            program = exported(case, options.cache, name)
            print_row(name, *measure(options, case, program, Path(scratch)))
            tuning = tuning or fine_tune(options, case, program, Path(scratch))
    print(f"\n{tuning}")


if __name__ == "__main__":
    main()
