#!/usr/bin/env python3
"""Holds one conversation with the chat example and with Hugging Face's transformers, and compares
their tokens, and the logits of the last reply. Needs torch and transformers."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

TOLERANCE = 1e-3
MESSAGES = [
    "What is the capital of France?",
    "What's 1234 + 56.5?  And ½ of ٣?",
    "  Translate\t«déjà vu» and 日本語,   please 🙂👍🏽 ",
    "What did I ask first?",
]


def run_example(command: list[str], messages: list[str]) -> dict[str, torch.Tensor]:
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder) / "run.safetensors")
        subprocess.run([*command, "--logits", file], input="\n".join(messages).encode(), check=True)
        return dict(load_file(file))


def run_reference(folder: str, messages: list[str], most: int) -> tuple[list[int], torch.Tensor]:
    # In transformers 5, AutoTokenizer may put the pre-tokenizer of a class in place of the file's.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    talk = []
    for message in messages:
        talk.append({"role": "user", "content": message})
        prompt = tokenizer.apply_chat_template(
            talk, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        run = model.generate(
            **prompt,
            max_new_tokens=most,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        reply = tokenizer.decode(run.sequences[0, -len(run.logits) :], skip_special_tokens=True)
        talk.append({"role": "assistant", "content": reply})
    return tokenizer.apply_chat_template(talk, return_dict=True)["input_ids"], torch.cat(run.logits)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built example, such as build/examples/chat")
    parser.add_argument("model", help="the model's folder")
    parser.add_argument("--messages", nargs="+", default=MESSAGES)
    parser.add_argument("--tokens", type=int, default=24)
    parser.add_argument(
        "--modes", nargs="+", default=["eager", "mutations", "mutations_and_views", "compiled"]
    )
    args = parser.parse_args()

    tokens, logits = run_reference(args.model, args.messages, args.tokens)
    agreed = True
    for mode in args.modes:
        options = ["--model", args.model, "--tokens", str(args.tokens), "--mode", mode]
        run = run_example([args.program, *options], args.messages)
        if run["tokens"].tolist() != tokens:
            print(f"{mode}: the tokens differ")
            agreed = False
            continue
        difference = float((run["logits"] - logits).abs().max())
        print(f"{mode}: the same {len(tokens)} tokens; logits differ by at most {difference:.1e}")
        agreed &= difference <= TOLERANCE
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
