"""The commands, as a user runs them."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TICKETS, Cctop, files_of, read_rows, write_rows

LABELS = {"app", "billing", "delivery", "login", "returns"}
BY_LABEL = ("--label-column", "label")


@pytest.mark.parametrize("fixture", ["tuned_model", "frozen_model"])
def test_pairs_give_the_topics_without_their_number(cctop: Cctop, request: pytest.FixtureRequest, fixture: str) -> None:
    model = request.getfixturevalue(fixture)
    scores = cctop.json("eval", model, TICKETS, *BY_LABEL)
    assert scores["acc"] >= 0.9
    assert scores["topics_found"] == 5

    topics = cctop.json("topics", "list", model)["topics"]
    assert sum(topic["size"] for topic in topics) == 100
    assert any("app" in topic["name"].split(", ") for topic in topics)
    listing = cctop("topics", "list", model).stdout
    assert all(topic["name"] in listing and topic["examples"][0] in listing for topic in topics)


def test_predictions_keep_every_row_in_order(cctop: Cctop, frozen_model: Path) -> None:
    rows = [("007", "I forgot my password", "=1+1"), ("7", " ", "b"), ("x", "The parcel is lost", "c")]
    write_rows("new.csv", (dict(zip(("id", "text", "note"), row, strict=True)) for row in rows))
    cctop("predict", frozen_model, "new.csv", "-o", "out.csv", "--keep", "note")
    found = read_rows("out.csv")
    assert list(found[0]) == ["id", "topic_id", "topic_name", "confidence", "unknown", "second_topic_id", "note"]
    assert [(row["id"], row["note"]) for row in found] == [("007", "'=1+1"), ("7", "b"), ("x", "c")]
    assert found[1]["topic_id"] == ""
    assert "" != found[0]["topic_id"] != found[2]["topic_id"] != found[2]["second_topic_id"]
    assert cctop("predict", frozen_model, "new.csv", "--keep", "note").stdout == Path("out.csv").read_text()

    cctop("embed", "new.csv", "--model", frozen_model, "-o", "vectors.npy")
    assert np.linalg.norm(np.load("vectors.npy"), axis=1) == pytest.approx([1, 0, 1], abs=1e-5)


def test_a_prediction_does_not_depend_on_its_batch_or_its_worker(cctop: Cctop, tiny: Path) -> None:
    cctop("train", TICKETS, "--recipe", "kmeans", "--num-topics", 5, "--encoder", tiny, "-o", "model")
    tickets = read_rows(TICKETS)
    cctop("predict", "model", write_rows("many.csv", tickets * 31), "-o", "many.jsonl", "--workers", 3)
    cctop("predict", "model", write_rows("few.csv", tickets[::-1]), "-o", "few.jsonl")
    many, few = pd.read_json("many.jsonl", lines=True), pd.read_json("few.jsonl", lines=True)[::-1]
    assert list(many.topic_id) == list(few.topic_id) * 31
    assert list(many.confidence) == pytest.approx(list(few.confidence) * 31, abs=2e-4)


def test_every_format_goes_in_and_comes_out(cctop: Cctop, frozen_model: Path) -> None:
    tickets = pd.read_csv(TICKETS)[:10]
    tickets.to_excel("in.xlsx", index=False, startrow=2)
    tickets.to_parquet("in.parquet")
    tickets.to_json("in.jsonl.gz", orient="records", lines=True)
    tickets.to_csv("in.csv", index=False)
    readers = {"csv": pd.read_csv, "xlsx": pd.read_excel, "parquet": pd.read_parquet}
    readers["jsonl.gz"] = lambda path: pd.read_json(path, lines=True)
    for extension, read in readers.items():
        cctop("predict", frozen_model, f"in.{extension}", "-o", f"out.{extension}")
        pd.testing.assert_frame_equal(read(f"out.{extension}"), pd.read_csv("out.csv"), check_dtype=False)


def test_a_model_remembers_its_columns_and_its_answers(cctop: Cctop, tiny: Path) -> None:
    rows = [{"Key": row["id"], "Subject": "Help", "Body": row["text"]} for row in read_rows(TICKETS)]
    Path("pairs.csv").write_text("id_a,id_b,same,split\nT001,T002,yes,\nT001,T003,no,\nT002,T004,no,test\n")
    columns = ("--text-column", "Subject", "--text-column", "Body", "--id-column", "Key")
    learning = ("--pairs", "pairs.csv", "--frozen", "--encoder", tiny)
    assert cctop.json("train", write_rows("export.csv", rows), *columns, *learning, "-o", "model")["answers"] == 2
    assert cctop("predict", "model", "export.csv").stdout.splitlines()[1].startswith("T001,")
    with gzip.open("model/answers.jsonl.gz") as file:
        assert [json.loads(line)["text_b"] for line in file] == [f"Help\n{row['Body']}" for row in rows[1:4]]
    scores = cctop.json("eval", "model", "export.csv", "--pairs", "pairs.csv")
    assert (scores["pairs"], scores["trained_on"]) == (1, 2)


def test_unseen_answers_score_a_model(cctop: Cctop, tuned_model: Path) -> None:
    cctop("sample-pairs", TICKETS, "-n", 200, "--seed", 1, "-o", "fresh.csv")
    scores = cctop.json("eval", tuned_model, TICKETS, "--pairs", "fresh.csv")
    assert min(scores["pair_accuracy"], scores["precision"], scores["recall"]) > 0.75


def test_sampled_pairs_follow_the_labels_but_for_the_wrong_share(cctop: Cctop) -> None:
    labels = {row["id"]: row["label"] for row in read_rows(TICKETS)}
    for wrong in (0, 0.1):
        cctop("sample-pairs", TICKETS, *BY_LABEL, "-n", 5000, "--wrong", wrong, "-o", "pairs.csv", "--force")
        rows = read_rows("pairs.csv")
        flipped = [(labels[row["id_a"]] == labels[row["id_b"]]) != (row["same"] == "yes") for row in rows]
        assert len(rows) == 5000
        assert np.mean(flipped) == pytest.approx(wrong, rel=0.15)
        assert all(row["id_a"] != row["id_b"] for row in rows)
        assert {row["id_b"] for row in rows} == set(labels)


@pytest.mark.parametrize("recipe", [("--epochs", 2), ("--recipe", "cc-top", "--epochs", 2)])
def test_one_seed_gives_one_model_whatever_the_labels_say(
    cctop: Cctop, tiny: Path, pairs: Path, recipe: tuple[object, ...]
) -> None:
    flags = ("--pairs", pairs, "--encoder", tiny, *recipe)
    cctop("train", TICKETS, *flags, "-o", "first")
    shutil.rmtree(cctop.cache)
    cctop(
        "train", write_rows("other.csv", (row | {"label": "x"} for row in read_rows(TICKETS))), *flags, "-o", "second"
    )
    cctop("train", TICKETS, *flags, "-o", "third", "--seed", 1)
    assert files_of("first") == files_of("second")
    assert Path("first/model.safetensors").read_bytes() != Path("third/model.safetensors").read_bytes()


@pytest.mark.parametrize(("loss", "outputs"), [("mcl", 8), ("kcl", 30)])
def test_the_papers_recipe_learns_its_pairs(cctop: Cctop, tiny: Path, loss: str, outputs: int) -> None:
    cctop("sample-pairs", TICKETS, "-n", 2000, "-o", "pairs.csv")
    schedule = ("--epochs", 30, "--batch", 64, "--learning-rate", 1e-3)
    head = ("--recipe", "cc-top", "--loss", loss, "--head-size", outputs)
    cctop("train", TICKETS, "--pairs", "pairs.csv", "--encoder", tiny, *head, *schedule, "-o", "model")
    assert len(cctop.json("topics", "list", "model")["topics"]) == outputs
    # On a short schedule this recipe merges or splits classes, so NMI is the fairer measure. Chance is near 0.1.
    assert cctop.json("eval", "model", TICKETS, *BY_LABEL)["nmi"] > 0.5


def test_the_papers_baselines(cctop: Cctop, tiny: Path) -> None:
    cctop("train", TICKETS, "--recipe", "kmeans", "--num-topics", 5, "-o", "lower")
    assert cctop.json("eval", "lower", TICKETS, *BY_LABEL)["acc"] > 0.6
    schedule = ("--epochs", 40, "--learning-rate", 3e-3)
    cctop("train", TICKETS, "--recipe", "supervised", *BY_LABEL, "--encoder", tiny, *schedule, "-o", "upper")
    cctop("predict", "upper", TICKETS, "--keep", "label", "-o", "out.csv")
    assert np.mean([row["topic_name"] == row["label"] for row in read_rows("out.csv")]) > 0.95


def test_partial_labels_name_the_topics(cctop: Cctop) -> None:
    rows = [row if number < 30 else row | {"label": ""} for number, row in enumerate(read_rows(TICKETS))]
    cctop("train", write_rows("partial.csv", rows), *BY_LABEL, "--frozen", "-o", "model")
    assert {topic["name"] for topic in cctop.json("topics", "list", "model")["topics"]} >= LABELS
    assert cctop.json("eval", "model", TICKETS)["acc"] > 0.7


def test_no_answers_give_an_unsupervised_model_and_the_number_can_be_fixed(cctop: Cctop, pairs: Path) -> None:
    assert 2 <= cctop.json("train", TICKETS, "--frozen", "-o", "unsupervised")["topics"] <= 30
    assert cctop.json("train", TICKETS, "--pairs", pairs, "--frozen", "--num-topics", 3, "-o", "three")["topics"] == 3


@pytest.mark.parametrize("training", [("--frozen",), ()])
@pytest.mark.parametrize(("kept", "missing"), [("yes", "different"), ("no", "same")])
def test_answers_of_one_kind_give_a_model_and_a_warning(
    cctop: Cctop, tiny: Path, pairs: Path, kept: str, missing: str, training: tuple[str, ...]
) -> None:
    write_rows("one-sided.csv", (row for row in read_rows(pairs) if row["same"] == kept))
    done = cctop("train", TICKETS, "--pairs", "one-sided.csv", "--encoder", tiny, *training, "-o", "model")
    assert f'no answer says "{missing}"' in done.stderr
    assert len(cctop("predict", "model", TICKETS).stdout.splitlines()) == 101


def test_bench_times_the_batch_that_it_was_given(cctop: Cctop, tiny: Path) -> None:
    speed = cctop.json("bench", TICKETS, "--encoder", tiny, "--batch", 8, "--steps", 2)
    assert speed["pairs_per_second"] == pytest.approx(8000 / speed["step_ms"])
    assert 8 * 2 * 6 < speed["tokens_per_step"] < 8 * 2 * 20
