"""Looking inside topics, repairing them, and comparing the models before and after."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from answering import LABEL_OF, ROWS
from support import STORED, TICKETS, Cctop, files_of, predicted, read_rows, write_rows

KNOWN = [row for number, row in enumerate(ROWS) if number % 3]
RETURNS = [row["id"] for row in KNOWN if row["label"] == "returns"][:8]


def names(cctop: Cctop, model: str) -> dict[str, str]:
    return {row["id"]: row["topic_name"] for row in predicted(cctop, model, TICKETS)}


def share_right(given: dict[str, str], label: str, name: str) -> float:
    own = [given[row["id"]] == name for row in ROWS if row["label"] == label and row["id"] not in RETURNS]
    return sum(own) / len(own)


def test_eight_examples_take_their_subject_and_undo_is_exact_after_updates(cctop: Cctop, merged: str) -> None:
    before = names(cctop, merged)
    cctop("topics", "split", merged, "billing", "--by", *RETURNS, "--name", "Returns")
    after = names(cctop, merged)
    assert share_right(after, "returns", "Returns") >= 0.8 and share_right(after, "billing", "billing") >= 0.8
    assert all(after[id] == name for id, name in before.items() if name != "billing")
    cctop("export", merged, "-o", "copy")
    assert names(cctop, "copy") == after

    # Answers that only confirm the split must not make a second topic of it.
    billing = [row["id"] for row in KNOWN if row["label"] == "billing"]
    pairs = write_rows(
        "pairs.csv", ({"id_a": a, "id_b": b, "same": "no"} for a, b in zip(RETURNS, billing, strict=False))
    )
    picks = write_rows("picks.csv", ({"id": row["id"], "topic": row["label"]} for row in ROWS[::3]))
    texts = write_rows("texts.csv", ({"id": row["id"], "text": row["text"]} for row in ROWS))
    cctop("update", merged, texts, "--pairs", pairs, "--pairs", picks, "-o", "next")
    ids = [
        {topic["name"]: topic["id"] for topic in cctop.json("topics", "list", m)["topics"]} for m in (merged, "next")
    ]
    assert ids[0] == ids[1]
    updated = names(cctop, "next")
    assert all(updated[row["id"]].lower() == row["label"] for row in ROWS[::3]) and {updated[id] for id in RETURNS} == {
        "Returns"
    }
    cctop("update", merged, texts, "--max-tokens", 10, "-o", "cut")
    assert share_right(names(cctop, "cut"), "returns", "Returns") >= 0.75

    cctop("topics", "undo", "cut")
    assert share_right(names(cctop, "cut"), "returns", "billing") >= 0.8
    cctop("topics", "undo", merged)
    assert names(cctop, merged) == before
    again = cctop.json("topics", "split", merged, "billing", "--into", 2)["topics"][-1]
    assert again["id"] > ids[0]["Returns"] and again["split_from"] == ids[0]["billing"], "an id is never reused"
    parts = names(cctop, merged)
    assert abs(share_right(parts, "returns", "billing") - share_right(parts, "billing", "billing")) >= 0.6


def test_a_move_by_id_holds_under_later_edits_and_goes_when_its_text_is_forgotten(cctop: Cctop, merged: str) -> None:
    before, (own, other) = names(cctop, merged), (KNOWN[0]["id"], ROWS[0]["id"])
    assert "--texts" in cctop("topics", "move", merged, other, "--to", "app", code=2).stderr
    cctop("topics", "move", merged, own, other, "--to", "app", "--only", "--texts", TICKETS)
    assert names(cctop, merged) == before | {own: "app", other: "app"}
    cctop("topics", "merge", merged, "delivery", "app")
    assert names(cctop, merged)[own] == "delivery"
    cctop("update", merged, "--forget", own, "-o", "next")
    assert [
        len(edit["rule"]["texts"]) for edit in json.loads(Path("next/topics.json").read_text())["edits"]["log"][:1]
    ] == [1]
    assert KNOWN[0]["text"] not in Path("next/topics.json").read_text()
    assert names(cctop, "next")[other] == "delivery"


def test_a_bad_edit_names_its_cause_and_changes_nothing(cctop: Cctop, merged: str) -> None:
    cctop("topics", "group", merged, "Tech", "app", "login")
    cctop("topics", "group", merged, "All", "Tech", "billing")
    write_rows("names.csv", [{"topic": "app", "name": "Apps"}, {"topic": "nothing", "name": "Other"}])
    write_rows("twice.csv", [{"topic": "app", "name": "Login"}])
    stored = files_of(merged)
    for words, cause in {
        ("group", "Tech", "All"): "cycle",
        ("group", "Tech", "Tech"): "cycle",
        ("group", "New", "nothing"): "no topic",
        ("group", "--auto", "4"): "4 topics cannot",
        ("move", RETURNS[0], "--to", "nothing"): "no topic",
        ("move", RETURNS[0], "--to", "Tech"): "is a group",
        ("move", RETURNS[0], "--to", "APP", "--new"): "already",
        ("split", "app", "--into", "9"): "too few texts",
        ("split", "app", "--into", "1"): "cannot be split",
        ("show", "nothing"): "no topic",
        ("name", "names.csv"): "no topic",
        ("name", "twice.csv"): "already",
    }.items():
        assert cause in cctop("topics", words[0], merged, *words[1:], code=2).stderr, words
    assert files_of(merged) == stored


def test_groups_and_names_from_a_file_keep_their_ids_and_undo_in_one_step(cctop: Cctop, merged: str) -> None:
    groups = cctop.json("topics", "group", merged, "--auto", 2)["groups"]
    parents = {row["topic_name"]: row["parent_id"] for row in predicted(cctop, merged, TICKETS)}
    assert parents["billing"] == parents["delivery"] != parents["app"] == parents["login"]
    assert cctop.json("topics", "group", merged, "--auto", 2)["groups"] == groups
    rows = [("app", "login", "=1+1"), ("LOGIN", "app", ""), (parents["app"], "Technical", "Faults")]
    write_rows("names.csv", (dict(zip(["Topic", "Name", "Description"], row, strict=True)) for row in rows))
    before = names(cctop, merged)
    cctop("topics", "name", merged, "names.csv")
    assert names(cctop, merged) == {id: {"app": "login", "login": "app"}.get(name, name) for id, name in before.items()}
    cctop("update", merged, write_rows("one.csv", [{"text": ROWS[1]["text"]}]), "--max-tokens", 20, "-o", "next")
    assert "Technical  (a group of" in cctop("topics", "list", "next").stdout
    assert {group["id"] for group in cctop.json("topics", "list", "next")["groups"]} == {
        group["id"] for group in groups
    }
    cctop("topics", "undo", merged)
    assert names(cctop, merged) == before


def test_show_and_explain_give_whole_texts_and_what_decided(cctop: Cctop, merged: str) -> None:
    shown, text_of = cctop.json("topics", "show", merged, "billing"), {row["id"]: row["text"] for row in ROWS}
    texts = shown["typical"] + shown["varied"] + shown["borderline"]
    assert len({text["id"] for text in texts}) == 15 and all(text_of[text["id"]] == text["text"] for text in texts)
    assert max(text["confidence"] for text in shown["borderline"]) <= min(t["confidence"] for t in shown["varied"])
    assert shown["nearest"][0]["name"] == "delivery"
    assert f"id {texts[0]['id']}" in cctop("topics", "show", merged, "billing").stdout

    long = "<p>Where is my parcel today?</p> " + "It is as it is. " * 30 + "The very end.\n\n> my password is wrong"
    write_rows("new.csv", [{"id": "x", "text": "Hello, my password does not work"}, {"id": "y", "text": long}])
    short, cut = cctop.json("explain", merged, "new.csv", "x", "y")["texts"]
    assert [(str(one["id"]), one["score"]) for one in short["topics"][:1]] == [
        (row["topic_id"], pytest.approx(float(row["confidence"]), abs=0.02))
        for row in predicted(cctop, merged, "new.csv")[:1]
    ]
    assert short["words"][0]["word"] == "password" and (short["cut"], short["dropped"]) == (None, [])
    assert {LABEL_OF[one["text"]] for one in short["answered"]} == {"login"}
    assert cut["cut"].endswith("The very end.") and "parcel" not in cut["cut"]
    assert {part["reason"] for part in cut["dropped"]} == {"markup", "quote"}
    assert "labelled login" in cctop("explain", merged, "new.csv", "x").stdout
    assert "`z`" in cctop("explain", merged, "new.csv", "z", code=2).stderr


def test_questions_can_be_aimed_at_one_topic(cctop: Cctop, merged: str) -> None:
    before = names(cctop, merged)
    for kind in ("picks", "pairs"):
        aimed = ("--model", merged, "--topic", "billing", "--questions", kind, "--pairs", f"{kind}.csv")
        cctop("ask", TICKETS, *aimed, "--simulate", "label", "--budget", 12)
        assert {before[row[end]] for row in read_rows(f"{kind}.csv") for end in ("id_a", "id_b") if row[end]} == {
            "billing"
        }
    texts = write_rows("texts.csv", ({"id": row["id"], "text": row["text"]} for row in ROWS))
    cctop("update", merged, texts, "--pairs", "picks.csv", "-o", "next")
    assert share_right(names(cctop, "next"), "returns", "returns") >= 0.75


def test_diff_counts_the_moves_scores_both_models_and_gates(cctop: Cctop, merged: str, frozen_model: Path) -> None:
    shutil.copytree(merged, "new")
    cctop("topics", "move", "new", *RETURNS, "--to", "returns", "--new")
    cctop("topics", "rename", "new", "app", "Apps")
    cctop(
        "ask",
        TICKETS,
        "--pairs",
        "audit.csv",
        "--model",
        merged,
        "--audit",
        40,
        "--questions",
        "picks",
        "--simulate",
        "label",
    )
    old, new = (predicted(cctop, model, TICKETS) for model in (merged, "new"))
    moved = [a["id"] for a, b in zip(old, new, strict=True) if a["topic_id"] != b["topic_id"]]
    found = cctop.json("diff", merged, "new", TICKETS, "--pairs", "audit.csv")
    assert (found["moved"], found["matched"], [one["name"] for one in found["added"]]) == (
        len(moved),
        False,
        ["returns"],
    )
    assert [[one["name"] for one in both] for both in found["renamed"]] == [["app", "Apps"]]
    assert all(one["id"] in moved and LABEL_OF[one["text"]] for flow in found["flows"] for one in flow["examples"])
    assert found["audit"]["new"]["accuracy"] > found["audit"]["old"]["accuracy"]
    assert f"{len(moved)} of 100" in cctop("diff", merged, "new", TICKETS, "--fail-above", 0.1, code=3).stdout
    cctop("diff", merged, "new", TICKETS, "--fail-above", len(moved) / 100)
    unrelated = cctop.json("diff", "new", frozen_model, TICKETS)
    assert unrelated["matched"] and unrelated["moved"] < 20


def test_a_released_model_can_be_repaired_and_gets_its_predictions_back(cctop: Cctop) -> None:
    shutil.copytree(STORED / "model", "model")
    with gzip.open("model/sample.jsonl.gz") as sample:
        texts = write_rows(
            "texts.csv", ({"key": key, "body": json.loads(row)["text"]} for key, row in enumerate(sample))
        )
    before = predicted(cctop, "model", texts)
    cctop("topics", "rename", "model", 0, "First")
    assert json.loads(Path("model/topics.json").read_text())["format_version"] == 2, "the release can still read it"
    new = cctop.json("topics", "split", "model", 0, "--into", 2)["topics"][-1]["id"]
    assert json.loads(Path("model/topics.json").read_text())["format_version"] == 3
    assert str(new) in {row["topic_id"] for row in predicted(cctop, "model", texts)}
    cctop("topics", "undo", "model")
    cctop("topics", "undo", "model")
    assert predicted(cctop, "model", texts) == before
