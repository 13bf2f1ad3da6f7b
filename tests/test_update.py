"""Topics over time: update, discover, edits, export and forgetting."""

import gzip
import itertools
import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import STORED, TICKETS, Cctop, files_of, read_rows, write_rows

ROWS = read_rows(TICKETS)
OLD, NEW = ([row for row in ROWS if (row["label"] == "returns") == is_new] for is_new in (False, True))
Row = dict[str, str]


def answers(rows: list[Row], every: int, as_one: tuple[str, ...] = ()) -> list[Row]:
    """A share of all pairs, by id alone. The labels in `as_one` are answered as one topic."""
    pairs = list(itertools.combinations(rows, 2))[::every]
    same = [a["label"] == b["label"] or {a["label"], b["label"]} <= set(as_one) for a, b in pairs]
    return [
        {"id_a": a["id"], "id_b": b["id"], "same": str(answer), "by": "Ada Lovelace"}
        for (a, b), answer in zip(pairs, same, strict=True)
    ]


def predicted(cctop: Cctop, model: object, *flags: object) -> dict[str, Row]:
    cctop("predict", model, TICKETS, "-o", "predicted.csv", "--force", *flags)
    return {row["id"]: row for row in read_rows("predicted.csv")}


def main_topics(found: dict[str, Row]) -> dict[str, int]:
    """Each label's commonest topic."""
    counts = Counter((row["label"], int(found[row["id"]]["topic_id"])) for row in ROWS)
    return dict(pair for pair, _ in reversed(counts.most_common()))


def names(cctop: Cctop, model: object) -> dict[int, str]:
    return {topic["id"]: topic["name"] for topic in cctop.json("topics", "list", model)["topics"]}


def contents(folder: Path | str) -> bytes:
    blobs = files_of(folder).values()
    return b"".join(gzip.decompress(blob) if blob[:3] == b"\x1f\x8b\x08" else blob for blob in blobs)


@pytest.fixture(scope="module")
def weeks(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A model of four topics, and its update with the texts of a fifth and one growing file of answers."""
    folder = tmp_path_factory.mktemp("weeks")
    cctop, pairs = Cctop(folder / "cache"), str(folder / "pairs.csv")
    old, new = write_rows(str(folder / "old.csv"), OLD), write_rows(str(folder / "new.csv"), NEW)
    done = cctop("train", old, "--pairs", write_rows(pairs, answers(OLD, 9)), "--frozen", "-o", folder / "first")
    assert "holds the answered texts" in done.stderr
    shutil.copytree(folder / "first", folder / "first-copy")
    write_rows(pairs, answers(OLD, 9) + answers(NEW + OLD[:12], 7))
    report = cctop.json("update", folder / "first", new, "--pairs", pairs, "-o", folder / "second")
    (folder / "report.json").write_text(json.dumps(report))
    return folder


@pytest.fixture
def cctop(cctop: Cctop, weeks: Path) -> Cctop:
    """The encoder is uploaded once."""
    return Cctop(weeks / "cache")


@pytest.fixture
def model(cctop: Cctop, weeks: Path) -> Path:
    return shutil.copytree(weeks / "second", Path("model"))


def test_a_new_topic_gets_a_new_id_and_the_old_keep_theirs(cctop: Cctop, weeks: Path) -> None:
    report = json.loads((weeks / "report.json").read_text())
    before, after = predicted(cctop, weeks / "first"), predicted(cctop, weeks / "second")
    assert [topic["id"] for topic in report["new"]] == [4] == [main_topics(after)["returns"]]
    assert (report["merged"], report["split"]) == ([], [])
    assert sum(before[row["id"]]["topic_id"] == after[row["id"]]["topic_id"] for row in OLD) >= 78
    assert report["moved"] == sum(before[id]["topic_id"] != after[id]["topic_id"] for id in before)
    assert names(cctop, weeks / "first").items() < names(cctop, weeks / "second").items()
    assert sum(topic["size"] for topic in cctop.json("topics", "list", weeks / "second")["topics"]) == 100
    assert files_of(weeks / "first") == files_of(weeks / "first-copy")


def test_a_week_without_new_answers_changes_nothing_but_warns_of_an_edit(cctop: Cctop, weeks: Path) -> None:
    write_rows("week.csv", [OLD[0] | {"text": "Edited since"}])
    command = ("update", weeks / "second", "week.csv", "--pairs", weeks / "pairs.csv", "-o", "third")
    done = cctop(*command)
    assert f"1 texts have been edited since they were answered (`{OLD[0]['id']}`)" in done.stderr
    assert "Moved   0 of" in done.stdout
    assert Path("third/head.safetensors").read_bytes() == (weeks / "second/head.safetensors").read_bytes()
    assert "up to date" in cctop(*command).stderr


def test_discover_and_ask_find_the_new_topic_until_it_is_learnt(cctop: Cctop, weeks: Path) -> None:
    new_ids = {row["id"] for row in NEW}
    found = cctop("discover", weeks / "first", TICKETS, "--json", "--fail-on-new", code=3)
    (group,) = json.loads(found.stdout)["groups"]
    assert set(group["ids"]) <= new_ids and len(group["ids"]) >= 10
    assert group["phrases"] and set(group["examples"]) <= {row["text"] for row in NEW}
    assert cctop("discover", weeks / "second", TICKETS, "--fail-on-new").stdout == ""

    cctop("ask", TICKETS, "--model", weeks / "first", "--pairs", "none.csv", "--export", 6, "-o", "asked.csv")
    assert all({row["id_a"], row["id_b"]} & new_ids for row in read_rows("asked.csv"))


def test_confidence_is_the_documented_softmax_and_strictness_sets_unknown(cctop: Cctop, weeks: Path) -> None:
    found = predicted(cctop, weeks / "first", "--strictness", 0.25)
    cctop("embed", TICKETS, "--model", weeks / "first", "-o", "vectors.npy")
    head = load_file(weeks / "first/head.safetensors")
    calibration = json.loads((weeks / "first/topics.json").read_text())["head"]["calibration"]
    cctop("embed", TICKETS, "-o", "unmapped.npy")
    logits = head["scale"] * np.load("vectors.npy") @ head["prototypes"].T
    logits += (np.load("unmapped.npy") @ head["centres"].T).max(1, keepdims=True)
    odds = np.exp(np.c_[logits, np.full(100, calibration["no_topic_logit"])] / calibration["temperature"])
    expected = odds[:, :-1].max(1) / odds.sum(1)
    assert [float(row["confidence"]) for row in found.values()] == pytest.approx(expected, abs=2e-3)
    assert 12 <= sum(found[row["id"]]["unknown"] == "true" for row in OLD) <= 20
    assert sum(found[row["id"]]["unknown"] == "true" for row in NEW) >= 18


def test_edits_and_corrections_hold_through_updates_and_can_be_undone(cctop: Cctop, model: Path, tiny: Path) -> None:
    ids, untouched = main_topics(predicted(cctop, model)), (model / "topics.json").read_bytes()
    cctop("topics", "rename", model, ids["login"], "Signing in")
    cctop("topics", "undo", model)
    assert (model / "topics.json").read_bytes() == untouched
    cctop("topics", "rename", model, ids["login"], "Signing in")
    cctop("topics", "retire", model, ids["app"])
    cctop("topics", "merge", model, ids["delivery"], ids["returns"])

    # Against the vectors and the answers, by name and by a merged id.
    billing = [row for row in ROWS if row["label"] == "billing"]
    fixes = [billing[0] | {"fix": "signing IN"}, billing[1] | {"fix": ids["returns"]}]
    cctop("update", model, write_rows("fixes.csv", fixes), "--label-column", "fix", "-o", "corrected")
    cctop("update", "corrected", TICKETS, "--pairs", write_rows("more.csv", answers(ROWS, 23)), "-o", "later")
    cctop("update", "later", "--encoder", tiny, "-o", "moved")
    for name in ("later", "moved"):
        found = predicted(cctop, name)
        assert found[billing[0]["id"]]["topic_name"] == "Signing in"
        assert found[billing[1]["id"]]["topic_id"] == str(ids["delivery"])
        topics = main_topics(found)
        assert (topics["billing"], topics["returns"]) == (ids["billing"], ids["delivery"])
        assert str(ids["app"]) not in {row[key] for row in found.values() for key in ("topic_id", "second_topic_id")}
        assert sum(found[row["id"]]["unknown"] == "true" for row in ROWS if row["label"] == "app") >= 15
    assert Path("moved/answers.jsonl.gz").read_bytes() == Path("later/answers.jsonl.gz").read_bytes()
    former = cctop.json("topics", "list", "later")["former_topics"]
    assert {topic["id"]: topic["resolves_to"] for topic in former} == {
        ids["app"]: None,
        ids["returns"]: ids["delivery"],
    }
    cctop("topics", "undo", "later")
    assert main_topics(predicted(cctop, "later"))["returns"] == ids["returns"]


def test_later_answers_merge_topics_and_split_them_again(cctop: Cctop, model: Path) -> None:
    ids, both = main_topics(predicted(cctop, model)), ("billing", "delivery")
    rows = [row for row in ROWS if row["label"] in both]
    report = cctop.json("update", model, "--pairs", write_rows("one.csv", answers(rows, 11, both)), "-o", "merged")
    (merger,) = report["merged"]
    assert set(merger.values()) == {ids[label] for label in both}

    report = cctop.json("update", "merged", "--pairs", write_rows("two.csv", answers(rows, 7)), "-o", "split")
    assert report["split"] == [{"topic": 5, "from": merger["into"]}]
    topics = main_topics(predicted(cctop, "split"))
    assert {topics[label] for label in both} == {5, merger["into"]}


def test_answers_do_not_bring_back_a_topic_that_was_merged_and_retired(cctop: Cctop, model: Path) -> None:
    ids, both = main_topics(predicted(cctop, model)), ("billing", "delivery")
    cctop("topics", "merge", model, ids["billing"], "--into", ids["delivery"])
    cctop("topics", "retire", model, ids["delivery"])
    rows = [row for row in ROWS if row["label"] in both]
    cctop("update", model, "--pairs", write_rows("one.csv", answers(rows, 11, both)), "-o", "next")
    assert not {str(ids[label]) for label in both} & {row["topic_id"] for row in predicted(cctop, "next").values()}


def test_a_few_corrections_move_little_else_and_the_churn_is_reported(cctop: Cctop, model: Path) -> None:
    before = predicted(cctop, model)
    fixes = [row | {"fix": main_topics(before)["login"]} for row in ROWS if row["label"] == "billing"][:3]
    report = cctop.json("update", model, write_rows("fixes.csv", fixes), "--label-column", "fix", "-o", "next")
    moved = {id for id, row in predicted(cctop, "next").items() if row["topic_id"] != before[id]["topic_id"]}
    assert {row["id"] for row in fixes} <= moved and len(moved) <= 5 and report["held_out_moved"] <= len(moved) - 3
    dense = "3_Dense/model.safetensors"
    assert Path("next", dense).read_bytes() == (model / dense).read_bytes()


def test_a_label_that_is_nearly_a_topics_name_is_pointed_out(cctop: Cctop, model: Path) -> None:
    cctop("topics", "rename", model, 0, "Credit card")
    command = ("update", model, write_rows("fix.csv", [ROWS[0] | {"fix": "Credit cards"}]), "--label-column", "fix")
    assert "nearly the topic `Credit card`" in cctop(*command, "-o", "next", code=2).stderr


def test_inverted_answers_are_refused_and_unchecked_ones_get_no_estimate(cctop: Cctop) -> None:
    pairs = answers(ROWS, 9)
    train = ("train", "--frozen", "-o", "model", "--pairs")
    inverted = write_rows("inverted.csv", (pair | {"same": str(pair["same"] == "False")} for pair in pairs))
    assert "seem inverted" in cctop(*train, inverted, TICKETS, code=2).stderr
    # No two of these share a text.
    apart = [answers(ROWS[start : start + 2], 1)[0] for start in range(0, 100, 2)]
    assert cctop.json(*train, write_rows("apart.csv", apart), TICKETS)["estimated_wrong_share"] is None


def test_a_new_label_names_a_new_topic(cctop: Cctop, weeks: Path) -> None:
    rows = [row | {"label": "Returns" if number < 4 else ""} for number, row in enumerate(NEW)]
    report = cctop.json("update", weeks / "first", write_rows("week.csv", rows), "--label-column", "label", "-o", "new")
    assert [(topic["id"], topic["name"]) for topic in report["new"]] == [(4, "Returns")]
    assert report["new"][0]["size"] >= 12


def test_an_export_predicts_alike_and_holds_no_text_or_name(cctop: Cctop, model: Path) -> None:
    cctop("topics", "merge", model, 0, 1)
    cctop("export", model, "-o", "copy")
    private = [row["text"].encode() for row in ROWS] + [b"Ada Lovelace"]
    held, exported = contents(model), contents("copy")
    assert all(text in held and text not in exported for text in private)
    assert predicted(cctop, "copy") == predicted(cctop, model)
    assert "is an export" in cctop("update", "copy", TICKETS, "-o", "next", code=2).stderr


def test_a_forgotten_text_leaves_the_model_and_the_cache_for_good(tiny: Path, cctop: Cctop) -> None:
    cctop = Cctop(Path("own-cache"))
    pairs = write_rows("pairs.csv", answers(ROWS, 23))
    cctop("train", TICKETS, "--pairs", pairs, "--frozen", "--encoder", tiny, "-o", "first")
    example = cctop.json("topics", "list", "first")["topics"][0]["examples"][0]
    gone = [ROWS[0], next(row for row in ROWS if row["text"] == example)]
    assert all(row["text"].encode() in contents(cctop.cache) for row in gone)
    cctop("update", "first", "--forget", ",".join(row["id"] for row in gone), "-o", "second")
    cctop(
        "update", "second", TICKETS, "--pairs", pairs, "--pairs", write_rows("b.csv", answers(ROWS, 50)), "-o", "third"
    )
    for folder in ("second", "third", cctop.cache):
        assert not any(row["text"].encode() in contents(folder) for row in gone)
    assert ROWS[-1]["text"].encode() in contents("third")


def tune_and_update(cctop: Cctop, tiny: Path, recipe: tuple[Any, ...]) -> list[dict[str, Row]]:
    """The predictions before and after."""
    schedule = ("--epochs", 12, "--batch", 32, "--learning-rate", 2e-3)
    first = (write_rows("old.csv", OLD), "--pairs", write_rows("old-pairs.csv", answers(OLD, 5)))
    cctop("train", *first, "--encoder", tiny, *recipe, *schedule, "-o", "first")
    cctop("update", "first", TICKETS, "--pairs", write_rows("pairs.csv", answers(ROWS, 7)), "-o", "second")
    assert Path("first/model.safetensors").read_bytes() != Path("second/model.safetensors").read_bytes()
    return [predicted(cctop, "first"), predicted(cctop, "second")]


def test_a_tuned_model_keeps_its_ids_and_finds_the_new_topic(cctop: Cctop, tiny: Path) -> None:
    before, after = map(main_topics, tune_and_update(cctop, tiny, ()))
    assert all(before[label] == after[label] for label in before if label != "returns")
    assert after["returns"] not in before.values()


def test_the_papers_model_goes_on_from_its_own_weights_and_head(cctop: Cctop, tiny: Path) -> None:
    before, after = map(main_topics, tune_and_update(cctop, tiny, ("--recipe", "cc-top", "--head-size", 8)))
    assert len(set(before.values())) > 2
    assert sum(before[label] == after[label] for label in before if label != "returns") >= 3


def test_a_stored_model_is_edited_and_updated(cctop: Cctop) -> None:
    shutil.copytree(STORED / "model", "model")
    cctop("topics", "rename", "model", 0, "Renamed")
    cctop("update", "model", STORED / "texts.csv", "-o", "same")
    cctop("predict", "same", STORED / "texts.csv", "--precision", "float32", "-o", "out.csv")
    stored = read_rows(STORED / "predictions.csv")
    assert [row["topic_id"] for row in read_rows("out.csv")] == [row["topic_id"] for row in stored]
    more = ("--text-column", "text", "--id-column", "id", "--pairs", write_rows("p.csv", answers(ROWS, 97)))
    report = cctop.json("update", "model", TICKETS, *more, "-o", "next")
    before = json.loads(Path("model/topics.json").read_text())["origin"]["answers"]
    assert report["answers"] == before + report["new_answers"] > before + 40
    assert names(cctop, "next")[0] == "Renamed"


def test_bad_input_is_refused_with_nothing_written(cctop: Cctop, model: Path) -> None:
    before, taken = files_of(model), names(cctop, model)[1]
    write_rows("fixes.csv", [ROWS[0] | {"label": 99}])
    refusals = {
        ("update", model, TICKETS, "-o", model, "--force"): "would change the model",
        ("export", model, "-o", model / "copy"): "would change the model",
        ("update", model, "fixes.csv", "--label-column", "label", "-o", "out"): "no topic's id",
        ("update", model, TICKETS, "--epochs", 1, "-o", "out"): "not tuned",
        ("topics", "rename", model, 99, "x"): "no topic's id or name",
        ("topics", "rename", model, 0, taken): "already",
        ("topics", "merge", model, 0): "two topics",
        ("topics", "undo", model): "no edit",
    }
    for command, message in refusals.items():
        assert message in cctop(*command, code=2).stderr
    assert files_of(model) == before

    (model / "topics.json").write_text('{"format_version": 4}')
    for command in (("update", model, TICKETS, "-o", "out"), ("export", model, "-o", "out"), ("topics", "undo", model)):
        assert "format version 4" in cctop(*command, code=2).stderr
    assert not Path("out").exists()
