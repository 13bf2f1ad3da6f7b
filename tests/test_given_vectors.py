"""A user's own vectors, in place of an encoder."""

import struct
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import TICKETS, Cctop, files_of, predicted, read_rows, write_rows

ROWS = read_rows(TICKETS)
LABELS = sorted({row["label"] for row in ROWS})
# They show the labels plainly, so that a row which got another's vector would show.
VECTORS = np.eye(16)[[LABELS.index(row["label"]) for row in ROWS]] + np.random.default_rng(0).normal(0, 0.1, (100, 16))


def given(name: str, rows: slice, vectors: np.ndarray = VECTORS) -> tuple[str, str, str]:
    np.save(f"{name}.npy", vectors[rows])
    return write_rows(f"{name}.csv", ROWS[rows]), "--vectors", f"{name}.npy"


@pytest.fixture
def model(cctop: Cctop) -> str:
    """From the first 60 tickets. No hub is within reach."""
    cctop.environment |= {"HF_HUB_OFFLINE": "1", "HF_HOME": "nowhere", "HF_HUB_CACHE": "nowhere"}
    cctop(
        "ask",
        *given("old", slice(60)),
        "--pairs",
        "a.csv",
        "--simulate",
        "label",
        "--budget",
        25,
        "--questions",
        "picks",
    )
    cctop("train", *given("old", slice(60)), "--pairs", "a.csv", "-o", "model")
    return "model"


def test_every_command_works_on_them(cctop: Cctop, model: str) -> None:
    new = given("new", slice(60, None))
    assert [row["topic_name"] for row in predicted(cctop, model, *new)] == [row["label"] for row in ROWS[60:]]
    assert cctop.json("eval", model, *new, "--label-column", "label")["acc"] == 1
    assert cctop.json("discover", model, *new)["groups"] == []
    cctop("report", model, *new, "-o", "report.html")
    (why,) = cctop.json("explain", model, new[0], ROWS[70]["id"], *new[1:])["texts"]
    assert why["answered"][0]["topic_name"] == ROWS[70]["label"]
    cctop("topics", "split", model, LABELS[0], "--into", 2)
    cctop("topics", "undo", model)
    cctop("update", model, *new, "--label-column", "label", "-o", "next")
    assert cctop.json("diff", model, "next", *new)["moved"] == 0
    cctop("export", "next", "-o", "shared")
    assert len(load_file("next/model.safetensors")["vectors"]) == 100
    assert len(load_file("shared/model.safetensors")["vectors"]) == 0
    assert predicted(cctop, "shared", *new) == predicted(cctop, "next", *new)


def test_a_model_can_move_to_an_encoder(cctop: Cctop, model: str, tiny: Path) -> None:
    cctop("update", model, "--encoder", tiny, "-o", "next")
    assert {row["topic_name"] for row in predicted(cctop, "next", "old.csv")} == set(LABELS)
    assert "an encoder of its own" in cctop("predict", "next", *given("old", slice(60)), code=2).stderr


def test_a_forgotten_texts_vector_is_nowhere(cctop: Cctop, model: str) -> None:
    stored = load_file("model/model.safetensors")["vectors"]
    start = struct.pack("<4f", *stored[(stored @ VECTORS[3]).argmax(), :4])
    assert any(start in content for content in files_of(cctop.cache).values())
    cctop("update", model, *given("old", slice(60)), "--forget", ROWS[3]["id"], "-o", "next")
    cctop("discover", "next", *given("old", slice(60)))
    assert not [
        name for folder in ("next", cctop.cache) for name, content in files_of(folder).items() if start in content
    ]


def test_vectors_that_cannot_be_right_are_refused(cctop: Cctop, model: str) -> None:
    gap = VECTORS.copy()
    gap[2, 5] = np.nan
    for vectors, cause in [
        (VECTORS[:99], "99 vectors for 100 rows"),
        (VECTORS[:, :8], "has 8 numbers, and the model's have 16"),
        (VECTORS[:, ::-1], "not those that it has"),
        (gap, f"`{ROWS[2]['id']}` is all zeros, or is not finite"),
    ]:
        assert cause in cctop("predict", model, *given("bad", slice(None), vectors), code=2).stderr
    assert "--vectors" in cctop("predict", model, TICKETS, code=2).stderr
    assert "no encoder" in cctop("serve", model, "--listen", "127.0.0.1:0", code=2).stderr
    for flags in [("--recipe", "supervised"), ("--max-tokens", 9), ("--strip", "x"), ("--epochs", 1)]:
        cctop("train", *given("old", slice(60)), "--label-column", "label", *flags, "-o", "other", code=2)
