"""Time a training step in cctop and in PyTorch, in turns, on the same texts.

    python bench/torch_step.py TEXTS.csv.gz [--encoder NAME] [--pairs 32] [--rounds 3]

The peer is a well-tuned use of transformers: SDPA, fused AdamW, no dropout, padding to the longest text of a batch,
and bfloat16 autocast wherever cctop uses bfloat16. Its batches wait on the device, while cctop's time includes
making them.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from runner import cctop, read_rows
from transformers import AutoModel, AutoTokenizer

STEPS = 8


def peer(texts: list[str], args: argparse.Namespace, narrow: bool) -> Callable[[], float]:
    """A function that takes STEPS steps and gives the seconds for one."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(args.encoder)
    model = AutoModel.from_pretrained(
        args.encoder, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, add_pooling_layer=False
    )
    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    draw = random.Random(0)
    shape = {"padding": True, "truncation": True, "max_length": args.max_tokens, "return_tensors": "pt"}
    batches = [tokenizer(draw.choices(texts, k=2 * args.pairs), **shape).to(device) for _ in range(STEPS)]
    same = (torch.rand(args.pairs, device=device) < 0.25).float()

    def steps() -> float:
        start = time.perf_counter()
        for batch in batches:
            with torch.autocast(device, torch.bfloat16, enabled=narrow):
                tokens = model(**batch).last_hidden_state
            sums = (tokens.float() * batch["attention_mask"][..., None]).sum(1)
            odds = 10 * (torch.nn.functional.cosine_similarity(*sums.chunk(2)) - 0.5)
            torch.nn.functional.binary_cross_entropy_with_logits(odds, same).backward()
            optimizer.step()
            optimizer.zero_grad()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / STEPS

    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--pairs", type=int, default=32)
    parser.add_argument("--max-tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    def ours() -> dict[str, float | str]:
        flags = ("--encoder", args.encoder, "--batch", args.pairs, "--max-tokens", args.max_tokens)
        return dict(json.loads(cctop("bench", args.texts, *flags, "--steps", STEPS, "--json")))

    precision = ours()["precision"]
    theirs = peer([row["text"] for row in read_rows(args.texts)], args, narrow=precision == "bfloat16")
    theirs()
    rounds = [(float(ours()["step_ms"]), 1e3 * theirs()) for _ in range(args.rounds)]
    own_ms, peer_ms = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{args.texts}, {args.pairs} pairs a step, {precision}")
    print(f"cctop {own_ms:.0f} ms, PyTorch {peer_ms:.0f} ms: {peer_ms / own_ms:.2f} times as fast")


if __name__ == "__main__":
    main()
