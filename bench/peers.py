"""The peers of bench/speed.py: a training step in PyTorch, in four ways, and the rate of a large matrix product.

  paper     CC-Top's set-up: transformers, dropout, float16 autocast on a GPU, full padding, plain AdamW
  tuned     transformers, no dropout, bfloat16 autocast, SDPA, fused AdamW, padding to a batch's longest text
  compiled  tuned, with torch.compile
  packed    no padding, flash attention, bfloat16, fused AdamW and torch.compile; only on a GPU

A peer's batches wait on the device, while cctop's time includes making them. All end in cctop's loss on mean vectors.
"""

import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from transformers import AutoModel, AutoTokenizer, logging

logging.set_verbosity_error()
logging.disable_progress_bar()

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MAX_TOKENS = 64

Ids = list[list[int]]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def product_flops(narrow: bool) -> float:
    """The best of several products, by the quickest route that PyTorch has."""
    side = 8192 if DEVICE == "cuda" else 2048
    matrix = torch.randn(side, side, device=DEVICE).to(torch.bfloat16 if narrow else torch.float32)
    routes = [lambda: matrix @ matrix]
    if DEVICE == "cpu" and torch.backends.mkldnn.is_available():
        routes.append(lambda: torch.ops.mkldnn._linear_pointwise(matrix, matrix, None, "none", [], ""))
    return 2 * float(side**3) / min(seconds(route) for route in routes for _ in range(8))


def padded(texts: Ids, width: int) -> tuple[torch.Tensor, ...]:
    ids = torch.tensor([text + [0] * (width - len(text)) for text in texts], device=DEVICE)
    return ids, (ids != 0).long()


def packed(texts: Ids) -> tuple[torch.Tensor, ...]:
    lengths = torch.tensor([len(text) for text in texts], device=DEVICE)
    ids = torch.tensor([token for text in texts for token in text], device=DEVICE)
    positions = torch.tensor([place for text in texts for place in range(len(text))], device=DEVICE)
    return ids, positions, F.pad(lengths.cumsum(0), (1, 0)).int(), torch.repeat_interleave(lengths)


def packed_layer(layer: torch.nn.Module, x: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    own = layer.attention.self
    parts = (own.query, own.key, own.value)
    stacked = F.linear(x, torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts]))
    query, key, value = stacked.view(len(x), 3, own.num_attention_heads, -1).unbind(1)
    offsets = (starts, starts, MAX_TOKENS, MAX_TOKENS)
    mixed = torch.ops.aten._flash_attention_forward(query, key, value, *offsets, 0.0, False, False)[0]
    x = layer.attention.output(mixed.flatten(1), x).bfloat16()
    return layer.output(layer.intermediate(x), x).bfloat16()


def token_sums(way: str, bert: torch.nn.Module) -> Callable[..., torch.Tensor]:
    """From a batch to each text's sum of vectors."""
    if way != "packed":
        model = torch.compile(bert, dynamic=True) if way == "compiled" else bert
        return lambda ids, mask: (model(ids, attention_mask=mask).last_hidden_state.float() * mask[..., None]).sum(1)
    layer_of = torch.compile(packed_layer, dynamic=True)

    def forward(ids: torch.Tensor, positions: torch.Tensor, starts: torch.Tensor, owners: torch.Tensor) -> torch.Tensor:
        x = bert.embeddings(ids[None], position_ids=positions[None], token_type_ids=torch.zeros_like(ids)[None])
        x = x[0].bfloat16()
        for layer in bert.encoder.layer:
            x = layer_of(layer, x, starts)
        return torch.zeros(len(starts) - 1, x.shape[1], device=DEVICE).index_add(0, owners, x.float())

    return forward


def trainer(
    way: str, encoder: str | Path, texts: list[str], pairs: int, steps: int, narrow: bool
) -> Callable[[], float]:
    """A function, already warm, that takes the steps and gives the seconds for one."""
    paper = way == "paper"
    dropout: dict[str, Any] = dict.fromkeys(["hidden_dropout_prob", "attention_probs_dropout_prob"], 0.1 * paper)
    bert = AutoModel.from_pretrained(encoder, add_pooling_layer=False, **dropout).to(DEVICE).train()
    optimizer = torch.optim.AdamW(bert.parameters(), lr=1e-5, fused=not paper or None)
    scaler = torch.amp.GradScaler(DEVICE, enabled=paper and DEVICE == "cuda")
    forward, tokenizer, draw = token_sums(way, bert), AutoTokenizer.from_pretrained(encoder), random.Random(0)
    same = (torch.rand(pairs, device=DEVICE) < 0.25).float()

    def batch() -> tuple[torch.Tensor, ...]:
        ids = tokenizer(draw.choices(texts, k=2 * pairs), truncation=True, max_length=MAX_TOKENS)["input_ids"]
        return packed(ids) if way == "packed" else padded(ids, MAX_TOKENS if paper else -(-max(map(len, ids)) // 8) * 8)

    batches = [batch() for _ in range(steps)]
    autocast = DEVICE == "cuda" if paper else narrow

    def take_steps() -> None:
        for inputs in batches:
            with torch.autocast(DEVICE, torch.float16 if paper else torch.bfloat16, enabled=autocast):
                sums = forward(*inputs)
            odds = 10 * (F.cosine_similarity(*sums.chunk(2)) - 0.5)
            scaler.scale(F.binary_cross_entropy_with_logits(odds, same)).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()

    take_steps()
    return lambda: seconds(take_steps) / steps
