"""Times per-sample gradients on one thread, by turns with torch.func. `transforms.py PROGRAM`"""

import statistics
import subprocess
import sys
import timeit

import torch
from torch import nn

BATCH = 64
ROUNDS = 5


def torch_seconds(model: nn.Module, sample: tuple[int, ...]) -> float:
    inputs, labels = torch.randn(BATCH, 1, *sample), torch.randint(10, (BATCH, 1))
    weights = {name: each.detach() for name, each in model.named_parameters()}

    def loss(state: dict[str, torch.Tensor], x: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(torch.func.functional_call(model, state, x), label)

    mapped = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))
    times = timeit.repeat(lambda: mapped(weights, inputs, labels), number=1, repeat=20)
    return statistics.median(times[5:])


def block(before: int, after: int) -> list[nn.Module]:
    convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]


def main() -> None:
    torch.set_num_threads(1)
    convnet = nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(1568, 10)).eval()
    perceptron = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 10))
    rounds = []
    for _ in range(ROUNDS):
        own = [float(word) for word in subprocess.check_output(sys.argv[1]).split()]
        theirs = torch_seconds(convnet, (1, 28, 28)), torch_seconds(perceptron, (16,))
        rounds.append([(*own[:2], theirs[0]), (*own[2:], theirs[1])])
    print(
        "| model | `vmap`, ms | over the plain loop | over `torch.func` |\n| --- | --- | --- | --- |"
    )
    for name, times in zip(["convnet", "perceptron"], zip(*rounds)):
        cells = zip(*((own * 1e3, own / loop, own / peer) for own, loop, peer in times))
        print(f"| {name} |", " | ".join(f"{statistics.median(each):.2f}" for each in cells), "|")


if __name__ == "__main__":
    main()
