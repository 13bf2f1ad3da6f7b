"""Long and messy texts: what is dropped from them, their words, and their language."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
from answering import ROWS, Start
from playwright.sync_api import Page, expect
from safetensors.numpy import load_file
from support import ROOT, TICKETS, Cctop, read_rows, write_rows

FOOTER = "This message is confidential and is meant for its addressee alone."


def as_mail(row: dict[str, str], quoted: dict[str, str]) -> dict[str, str]:
    head = "From: ana@example.com\nTo: help@example.com\nSubject: \n\n"
    tail = f"\n{FOOTER}\n\nOn 3 May 2026, help@example.com wrote:\n> {quoted['text']}"
    return row | {"text": f"{head}<p>{row['text']}</p> ACME REF-{row['id']}{tail}"}


MAILS = [as_mail(row, ROWS[(7 * number + 31) % 100]) for number, row in enumerate(ROWS)]
CLEANING = ("--strip", r"REF-\w+", "--ignore-words", "acme,globex")


def test_a_model_reads_a_mail_as_it_reads_the_bare_ticket(cctop: Cctop, tiny: Path) -> None:
    mails = write_rows("mails.csv", MAILS)
    cctop("train", mails, "--encoder", tiny, *CLEANING, "-o", "model")
    cctop("export", "model", "-o", "copy")
    for model, texts, name in [("model", mails, "mails"), ("model", TICKETS, "bare"), ("copy", mails, "copy")]:
        cctop("embed", texts, "--model", model, "-o", f"{name}.npy")
    assert Path("mails.npy").read_bytes() == Path("bare.npy").read_bytes() == Path("copy.npy").read_bytes()
    assert not any(b"confidential" in path.read_bytes() for path in Path("copy").rglob("*.json"))
    assert "no regular expression" in cctop("train", mails, "--strip", "(", "-o", "other", code=2).stderr


def test_the_page_strikes_out_what_is_dropped(start: Start, page: Page) -> None:
    mails = [row | {"text": row["text"].replace("<p>", "<p>🙂 ")} for row in MAILS]
    page.goto(start(*CLEANING, texts=write_rows("mails.csv", mails), questions=None).link)
    expect(page.locator(".legend").first).to_be_visible()
    whole = page.locator(".text").first.text_content()
    page.locator("del[title]").evaluate_all("parts => parts.forEach((part) => part.remove())")
    kept = page.locator(".text").first.text_content().strip()
    assert kept == "🙂 " + ROWS[[row["text"] for row in mails].index(whole)]["text"]
    assert f"--strip '{CLEANING[1]}' --ignore-words acme,globex" in page.locator(".step code").first.text_content()


def test_words_past_the_cut_decide_where_the_start_cannot(cctop: Cctop, tiny: Path) -> None:
    ends = ["zebra", "zenith"]
    rows = [
        {"text": f"{row['text']} {ROWS[number - turn]['text']} {ends[turn % 2]}", "label": ends[turn % 2]}
        for number, row in enumerate(ROWS)
        for turn in (1, 2)
    ]
    train, test = write_rows("train.csv", rows[:150]), write_rows("test.csv", rows[150:])
    cctop("train", train, "--label-column", "label", "--encoder", tiny, "--max-tokens", 5, "--frozen", "-o", "model")
    assert cctop.json("eval", "model", test)["acc"] > 0.9


def test_the_manuals_snippet_predicts_as_cctop_does(cctop: Cctop, tiny: Path) -> None:
    copies = write_rows(
        "copies.csv", ({"text": f"{row['text']} {n}", "label": row["label"]} for row in ROWS for n in range(5))
    )
    cctop("train", copies, "--label-column", "label", "--encoder", tiny, "--frozen", "-o", "model")
    assert "words.ids" in load_file("model/head.safetensors")
    [snippet] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/model.md").read_text(), re.DOTALL)
    texts = [" ".join(pair["text"] for pair in two) for two in zip(ROWS, ROWS[37:], strict=False)]
    cctop("predict", "model", write_rows("texts.csv", ({"text": text} for text in texts)), "-o", "topics.csv")
    program = snippet.replace('["I cannot sign in"]', repr(texts))
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert json.loads(printed) == [int(row["topic_id"]) for row in read_rows("topics.csv")]


def test_texts_in_another_language_get_the_multilingual_encoder(cctop: Cctop) -> None:
    spanish = ROOT / "demo/helpdesk/spanish.csv"
    done = cctop("train", spanish, "--text-column", "Description", "-o", "model")
    assert "not in English" in done.stderr
    assert "multilingual" in json.loads(Path("model/topics.json").read_text())["origin"]["encoder"]


def test_no_topic_is_named_by_its_number(cctop: Cctop, tiny: Path) -> None:
    for texts in (["apple", "pear", "plum", "oak", "elm", "ash"], ["404", "500", "4711", "?!"]):
        cctop("train", write_rows("t.csv", ({"text": text} for text in texts)), "--encoder", tiny, "-o", "m", "--force")
        for topic in cctop.json("topics", "list", "m")["topics"]:
            assert set(topic["name"].split(", ")) <= set(texts)


def test_a_model_of_format_version_3_keeps_its_cleaning_words_and_picks(cctop: Cctop) -> None:
    stored = ROOT / "tests/stored/v3"
    cctop("predict", stored / "model", stored / "texts.csv", "--precision", "float32", "-o", "out.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv(stored / "predictions.csv"), atol=2e-4)
    report = cctop.json("update", stored / "model", "--pairs", stored / "model/answers.jsonl.gz", "-o", "next")
    assert (report["answers"], report["new_answers"], report["moved"]) == (26, 0, 0)
