#!/usr/bin/env python3
"""Times the products of a layer of Qwen3-30B-A3B's experts in bf16, beside PyTorch's grouped matrix product.

Both get the same routes. Ours also gathers the rows and applies the activation; PyTorch's are two products of
rows that are already in order. It needs a GPU, and a build with the tests.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import torch

from torch_worker import seconds_of_run

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "scripts"))
from model_shapes import CONFIGS  # noqa: E402

CONFIG = CONFIGS["qwen3-30b-a3b"]
EXPERTS, CHOSEN = CONFIG["num_experts"], CONFIG["num_experts_per_tok"]
HIDDEN, WIDTH = CONFIG["hidden_size"], CONFIG["moe_intermediate_size"]


def draw_choices(tokens: int, skew: float) -> torch.Tensor:
    """`skew` is the deviation of a bias for each expert, beside that of a token's logits."""
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(tokens, EXPERTS, generator=generator) + skew * torch.randn(
        EXPERTS, generator=generator
    )
    return logits.topk(CHOSEN).indices


def our_seconds(program: Path, choices: torch.Tensor, warm_seconds: float) -> float:
    numbers = [warm_seconds, len(choices), EXPERTS, CHOSEN, HIDDEN, WIDTH, *choices.flatten().tolist()]
    text = " ".join(map(str, numbers))
    return float(subprocess.run([program], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout)


def torch_seconds(choices: torch.Tensor, warm_seconds: float) -> float:
    ends = choices.flatten().bincount(minlength=EXPERTS).cumsum(0).int().cuda()

    def operands(outputs: int, width: int) -> tuple[torch.Tensor, torch.Tensor]:
        weight = 0.02 * torch.randn(EXPERTS, outputs, width, device="cuda", dtype=torch.bfloat16)
        return torch.randn(choices.numel(), width, device="cuda", dtype=torch.bfloat16), weight.mT

    products = [operands(2 * WIDTH, HIDDEN), operands(HIDDEN, WIDTH)]

    def layer() -> object:
        return [torch.nn.functional.grouped_mm(x, weight, offs=ends) for x, weight in products]

    layer()
    return seconds_of_run(layer, warm_seconds, on_gpu=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/tests/experts_benchmark")
    parser.add_argument("--tokens", type=int, nargs="+", default=[4096])
    parser.add_argument("--warm-seconds", type=float, default=2)
    arguments = parser.parse_args()

    print("| Tokens | Most routes to an expert | infer_dist, µs | PyTorch, µs | Speed-up |")
    print("|---" * 5 + "|")
    for tokens in arguments.tokens:
        for skew in (0, 0.5):
            choices = draw_choices(tokens, skew)
            ours = our_seconds(arguments.program, choices, arguments.warm_seconds)
            theirs = torch_seconds(choices, arguments.warm_seconds)
            most = int(choices.flatten().bincount().max())
            print(
                f"| {tokens:,} | {most:,} | {ours * 1e6:.0f} | {theirs * 1e6:.0f} | {theirs / ours:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
