"""Each way of saving work gives what the plain way does."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import TICKETS, Cctop, load_tensors, random_encoder, read_rows, ticket_texts, write_rows


@pytest.mark.parametrize(("precision", "bound"), [("float32", 1e-4), ("int16", 2e-3), ("bfloat16", 0.05)])
def test_every_instruction_set_gives_the_same_gradient(
    cctop: Cctop, tmp_path: Path, pairs: Path, precision: str, bound: float
) -> None:
    encoder = random_encoder(tmp_path, width=72)
    before = load_tensors(encoder / "model.safetensors")
    # With an epsilon far above the gradient, AdamW's first step is proportional to it.
    step = ("--epochs", 1, "--batch", 300, "--learning-rate", 1e8, "--adam-epsilon", 1e6, "--weight-decay", 0)
    recipe = ("--recipe", "cc-top", "--dropout", 0, "--encoder", encoder, "--precision", precision, "--device", "cpu")

    def gradient(instructions: str) -> torch.Tensor:
        limited = Cctop(tmp_path / f"cache-{instructions}", ATEN_CPU_CAPABILITY=instructions)
        limited("train", TICKETS, "--pairs", pairs, *recipe, *step, "-o", instructions)
        after = load_tensors(Path(instructions) / "model.safetensors")
        return torch.cat([(before[name] - after[name]).flatten() for name in before])

    plain = gradient("default")
    assert plain.norm() > 0
    for instructions in {"AVX512": ["avx2", "avx512"], "AVX2": ["avx2"]}.get(
        torch.backends.cpu.get_cpu_capability(), []
    ):
        assert (gradient(instructions) - plain).norm() < bound * plain.norm(), instructions


def test_repeated_texts_get_what_they_get_alone_in_any_shard(cctop: Cctop, tiny: Path, pairs: Path) -> None:
    cctop("train", TICKETS, "--pairs", pairs, "--encoder", tiny, "--frozen", "-o", "model")
    texts = ticket_texts()
    # Enough for shards of both sizes, and each text first comes at another point.
    picks = np.random.default_rng(0).integers(0, np.linspace(1, len(texts), 72_000).astype(int))
    many = write_rows("many.csv", ({"text": texts[pick]} for pick in picks))
    cctop("predict", "model", TICKETS, "-o", "alone.csv")
    cctop("predict", "model", many, "-o", "together.csv")
    alone, together = read_rows("alone.csv"), read_rows("together.csv")
    assert [row["topic_id"] for row in together] == [alone[pick]["topic_id"] for pick in picks]
    confidences = [np.array([float(row["confidence"]) for row in rows]) for rows in (alone, together)]
    assert np.abs(confidences[1] - confidences[0][picks]).max() < 1e-3

    cctop("embed", TICKETS, "--model", "model", "-o", "alone.npy")
    cctop("embed", many, "--model", "model", "-o", "together.npy")
    assert np.abs(np.load("together.npy") - np.load("alone.npy")[picks]).max() < 1e-5
