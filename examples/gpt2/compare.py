#!/usr/bin/env python3
"""Checks the gpt2 example against Hugging Face's transformers. Needs torch and transformers."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

TOLERANCE = 1e-3


def run_example(command: list[str], prompt: str) -> dict[str, torch.Tensor]:
    """The prompt's tokens, the new tokens, and the logits from which each was chosen."""
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder) / "run.safetensors")
        subprocess.run([*command, "--logits", file, "--", prompt], check=True)
        return dict(load_file(file))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built example, such as build/examples/gpt2")
    parser.add_argument("model", help="the model's folder")
    parser.add_argument("--prompt", default="Alan Turing theorized that computers would one day")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--modes", nargs="+", default=["eager", "mutations", "mutations_and_views"])
    parser.add_argument("--float64", action="store_true", help="run the reference in float64")
    args = parser.parse_args()

    prompt = AutoTokenizer.from_pretrained(args.model)(args.prompt, return_tensors="pt")
    dtype = torch.float64 if args.float64 else torch.float32
    reference = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype).generate(
        **prompt,
        max_new_tokens=args.tokens,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logits = torch.cat(reference.logits)

    agreed = True
    for mode in args.modes:
        options = ["--model", args.model, "--tokens", str(args.tokens), "--mode", mode]
        run = run_example([args.program, *options], args.prompt)
        if not torch.equal(torch.cat([run["prompt"], run["tokens"]]), reference.sequences[0]):
            print(f"{mode}: the tokens differ")
            agreed = False
            continue
        difference = float((run["logits"] - logits).abs().max())
        print(f"{mode}: the same {len(logits)} tokens; logits differ by at most {difference:.1e}")
        agreed &= difference <= TOLERANCE
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
