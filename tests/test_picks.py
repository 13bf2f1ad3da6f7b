"""Picks: on the page, in files, in training, in updates and in audits."""

import shlex
from pathlib import Path

import pytest
from answering import LABEL_OF, ROWS, Annotator, Start
from playwright.sync_api import Page, expect
from support import TICKETS, Cctop, read_rows, wait_for, write_rows

LABELS = sorted(set(LABEL_OF.values()))


def simulate(cctop: Cctop, texts: object, budget: int, *flags: object) -> list[dict[str, str]]:
    asking = ("--simulate", "label", "--questions", "auto", "--budget", budget)
    cctop("ask", texts, "--pairs", "pairs.csv", *asking, *flags)
    return read_rows("pairs.csv")


def ids(cctop: Cctop, model: str) -> dict[str, int]:
    return {topic["name"]: topic["id"] for topic in cctop.json("topics", "list", model)["topics"]}


def keys(page: Page, typed: str, *pressed: str) -> str:
    """Returns the text that was on show, once another is."""
    expect(page.locator("#skip")).to_be_enabled()
    before = page.locator(".text").first.text_content()
    page.keyboard.type(typed)
    for key in pressed:
        page.keyboard.press(key)
    wait_for(lambda: page.locator(".text").first.text_content() != before)
    return before


@pytest.mark.firefox
def test_the_list_starts_empty_and_keys_name_search_choose_skip_and_undo(start: Start, page: Page) -> None:
    page.goto(start(questions=None).link)
    expect(page.locator("#hint")).to_contain_text("no topics yet")
    markup, names = "<b>skip & undo</b>", page.locator(".choice .name")
    first = keys(page, "Sign-in 2", "Enter")
    expect(page.locator(".choice .example")).to_have_text([first])
    second = keys(page, markup, "Enter")
    expect(names).to_have_count(2)
    under_2 = names.nth(1).text_content()
    said = [(first, "Sign-in 2", ""), (second, markup, ""), (keys(page, "", "2"), under_2, "")]
    said += [(keys(page, "SIGN", "Enter"), "Sign-in 2", ""), (keys(page, "", "0"), "", "skip")]
    said += [(new := keys(page, "Sign", "ArrowDown", "Enter"), "Sign", ""), (new, "", "undo")]
    expect(names).to_have_count(3)
    keys(page, "", "-")
    expect(names).to_have_count(2)
    assert page.locator("b").count() == 0

    expect(page.locator("#skip")).to_be_enabled()
    page.keyboard.type("n/a\n")
    expect(page.locator("#trouble")).to_contain_text("cannot name a topic")
    rows = read_rows("pairs.csv")
    assert [(row["text_a"], row["topic"], row["action"]) for row in rows] == said
    assert {(row["text_b"], row["same"], row["drawn"]) for row in rows} == {("", "", "chosen")}


def test_colleagues_share_their_names_and_the_page_and_the_model_use_them(start: Start, cctop: Cctop) -> None:
    program = start(encoder=None, questions="picks")
    ana, ben = Annotator(program, "ana"), Annotator(program, "ben")
    ana.answer(20)
    assert sorted(choice["name"] for choice in ben.turn()["question"]["choices"]) == LABELS
    assert "another kind" in ben.turn("same")["failure"]
    likeliest = 0
    for _ in range(20):
        likeliest += LABEL_OF[ben.texts[0]] in [choice["name"] for choice in ben.view["question"]["choices"][:2]]
        ben.answer()
    # The texts that are asked about lie between two topics. By chance, 8 would be among the first two.
    assert likeliest >= 13
    assert len({row["id_a"] for row in read_rows("pairs.csv")}) == 40
    assert sorted(topic["name"] for topic in program.overview(40)["topics"]) == LABELS

    train, audit = (shlex.split(step["command"])[1:] for step in ana.view["steps"])
    cctop(*train)
    assert sorted(ids(cctop, "model")) == LABELS
    program = start("--model", "model", "--audit", 10, pairs="audit.csv", encoder=None, questions=None)
    auditor = Annotator(program)
    assert [choice["name"] for choice in auditor.view["question"]["choices"]] == LABELS
    auditor.answer(10)
    result = wait_for(lambda: auditor.turn()["result"])
    assert result.startswith("Accuracy is") and result in cctop("eval", "model", TICKETS, "--pairs", "audit.csv").stdout


def test_an_update_by_picks_adds_the_new_topic_and_an_audit_gives_accuracy(cctop: Cctop) -> None:
    known = write_rows("known.csv", [row for row in ROWS if row["label"] != "delivery"])
    simulate(cctop, known, 25)
    cctop("train", known, "--pairs", "pairs.csv", "-o", "model")
    assert not cctop.committed("train"), "so few answers could not show that tuning helps"
    cctop("topics", "rename", "model", "billing", "Money")
    rows = simulate(cctop, TICKETS, 40, "--model", "model")
    assert [row["topic"] for row in rows[25:30]].count("delivery") >= 3
    cctop("update", "model", TICKETS, "--pairs", "pairs.csv", "-o", "next")
    assert ids(cctop, "next") == ids(cctop, "model") | {"delivery": 4}

    auditing = ("--model", "next", "--audit", 40, "--questions", "picks", "--simulate", "label")
    cctop("ask", TICKETS, "--pairs", "pairs.csv", *auditing)
    audit = read_rows("pairs.csv")[40:]
    assert not {row["id_a"] for row in audit} & {row["id_a"] for row in rows if row["topic"]}
    cctop("predict", "next", TICKETS, "-o", "topics.csv")
    given = {row["id"]: row["topic_name"].replace("Money", "billing") for row in read_rows("topics.csv")}
    scores = cctop.json("eval", "next", TICKETS, "--pairs", "pairs.csv")
    assert scores["audited_picks"] == 40
    assert scores["accuracy"] == sum(given[row["id_a"]] == row["topic"] for row in audit) / 40 > 0.85
    assert scores["accuracy_interval"][0] < scores["accuracy"] <= scores["accuracy_interval"][1]


def test_exported_picks_and_a_plain_table_of_topics_become_answers(cctop: Cctop) -> None:
    write_rows("own.csv", ({"ID": row["id"], "Topic": row["label"].upper()} for row in ROWS[::8]))
    cctop("ask", TICKETS, "--pairs", "own.csv", "--questions", "picks", "--export", 20, "-o", "questions.csv")
    questions = read_rows("questions.csv")
    assert all(sorted(row["likeliest"].lower().split(" | ")) == LABELS for row in questions)
    write_rows("filled.csv", (row | {"topic": LABEL_OF[row["text_a"]]} for row in questions))
    made = cctop.json("train", TICKETS, "--pairs", "own.csv", "--pairs", "filled.csv", "--frozen", "-o", "model")
    assert (made["answers"], made["topics"]) == (33, 5)
    assert cctop.json("eval", "model", TICKETS, "--label-column", "label")["acc"] > 0.9


def test_picks_join_a_file_of_pairs_and_leave_its_rows_as_they_were(cctop: Cctop, tiny: Path) -> None:
    cctop("ask", TICKETS, "--pairs", "pairs.csv", "--simulate", "label", "--budget", 10, "--encoder", tiny)
    before = Path("pairs.csv").read_text().splitlines()[1:]
    picks = [row for row in simulate(cctop, TICKETS, 90, "--encoder", tiny, "--wrong", 0.3) if row["topic"]]
    assert Path("pairs.csv").read_text().splitlines()[1:11] == before
    assert 0.15 < sum(row["topic"] != LABEL_OF[row["text_a"]] for row in picks) / len(picks) < 0.45
