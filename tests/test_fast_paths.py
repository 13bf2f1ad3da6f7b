"""Each way of saving work gives what the plain way does."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TICKETS, Cctop, load_tensors, random_encoder, read_rows, ticket_texts, write_rows

Gradient = Callable[[str, str], torch.Tensor]
CAPABILITY = torch.backends.cpu.get_cpu_capability()
NEEDS_AVX2 = pytest.mark.skipif(CAPABILITY not in ("AVX2", "AVX512"), reason="no AVX2: its kernels were not run")
NEEDS_AVX512 = pytest.mark.skipif(CAPABILITY != "AVX512", reason="no AVX-512: its kernels were not run")


@pytest.fixture(scope="module")
def gradient(tmp_path_factory: pytest.TempPathFactory, pairs: Path) -> Gradient:
    """The gradient of one training step, by instruction set and precision."""
    encoder = random_encoder(tmp_path_factory.mktemp("encoder"), width=72)
    before = load_tensors(encoder / "model.safetensors")
    # With an epsilon far above the gradient, AdamW's first step is proportional to it.
    step = ("--epochs", 1, "--batch", 300, "--learning-rate", 1e8, "--adam-epsilon", 1e6, "--weight-decay", 0)
    recipe = ("--recipe", "cc-top", "--dropout", 0, "--encoder", encoder, "--device", "cpu")

    @functools.cache
    def gradient(instructions: str, precision: str) -> torch.Tensor:
        folder = tmp_path_factory.mktemp(f"{instructions}-{precision}")
        limited = Cctop(folder / "cache", ATEN_CPU_CAPABILITY=instructions)
        limited("train", TICKETS, "--pairs", pairs, *recipe, *step, "--precision", precision, "-o", folder / "model")
        after = load_tensors(folder / "model/model.safetensors")
        return torch.cat([(before[name] - after[name]).flatten() for name in before])

    return gradient


@pytest.mark.parametrize(("precision", "bound"), [("float32", 1e-4), ("int16", 2e-3), ("bfloat16", 0.05)])
@pytest.mark.parametrize(
    "instructions", [pytest.param("avx2", marks=NEEDS_AVX2), pytest.param("avx512", marks=NEEDS_AVX512)]
)
def test_every_instruction_set_gives_the_portable_gradient(
    gradient: Gradient, instructions: str, precision: str, bound: float
) -> None:
    """The portable code has no int16 kernel and uses float32, so that bound covers the quantisation error."""
    portable = gradient("default", precision)
    assert 0 < (gradient(instructions, precision) - portable).norm() < bound * portable.norm()


@NEEDS_AVX512
def test_the_int16_kernels_agree_with_each_other(gradient: Gradient) -> None:
    narrow, wide = gradient("avx2", "int16"), gradient("avx512", "int16")
    assert (wide - narrow).norm() < (narrow - gradient("avx2", "float32")).norm()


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


@pytest.mark.parametrize(
    "instructions", [pytest.param("avx2", marks=NEEDS_AVX2), pytest.param("avx512", marks=NEEDS_AVX512)]
)
def test_int8_vectors_are_close_to_float32s_in_any_batch(cctop: Cctop, instructions: str) -> None:
    def vectors(texts: object, name: str, *flags: object) -> np.ndarray:
        Cctop(Path(name), ATEN_CPU_CAPABILITY=instructions)(
            "embed", texts, "--device", "cpu", "-o", f"{name}.npy", *flags
        )
        return np.load(f"{name}.npy")

    rough, exact = vectors(TICKETS, "rough"), vectors(TICKETS, "exact", "--precision", "float32")
    cosines = (rough * exact).sum(1)
    assert 0.999 < cosines.mean() < 0.99999 and cosines.min() > 0.998
    assert np.array_equal(vectors(write_rows("few.csv", read_rows(TICKETS)[7:9]), "few"), rough[7:9])


def test_a_text_is_encoded_once_until_it_is_forgotten(cctop: Cctop, tiny: Path, pairs: Path) -> None:
    def kept() -> dict[Path, int]:
        return {file: file.stat().st_size for file in (cctop.cache / "store/v1/vectors").iterdir()}

    rows, on_cpu = read_rows(TICKETS), ("--device", "cpu")
    cctop("train", TICKETS, "--pairs", pairs, "--encoder", tiny, "--frozen", "-o", "model", *on_cpu)
    first, others = kept(), write_rows("others.csv", rows[::-2])
    for command in [("predict",), ("discover",), ("report", "-o", "report.html")]:
        cctop(command[0], "model", others, *command[1:], *on_cpu)
    assert kept() == first != {}

    cctop("predict", "model", write_rows("more.csv", [*rows, rows[0] | {"text": "zebra zenith"}]), *on_cpu)
    ((_, added),) = kept().items() - first.items()
    assert added * len(rows) == sum(first.values())
    before = kept()
    cctop("update", "model", "--forget", rows[3]["id"], "-o", "next", *on_cpu)
    assert not kept().keys() & before.keys()
