"""The page's view of a model's topics, its edits, picks of several topics, and the report's new parts."""

import json
import re
from pathlib import Path

import pytest
from answering import LABEL_OF, ROWS, Annotator, Program, Start
from playwright.sync_api import Page, expect
from support import TICKETS, Cctop, predicted, read_rows, wait_for, write_rows


def editing(start: Start, page: Page) -> Program:
    program = start("--model", "model", encoder=None, questions="picks")
    page.goto(program.link)
    page.click("#views a[href=editor]")
    expect(page.locator("#basis")).to_contain_text("100 texts")
    return program


def edit(page: Page, key: str, typed: str, news: str) -> None:
    page.keyboard.press(key)
    expect(page.locator("#field")).to_be_focused()
    page.keyboard.type(typed + "\n")
    expect(page.locator("#news")).to_contain_text(news)


def open_topic(page: Page, name: str) -> None:
    page.keyboard.type(f"f{name}\n")
    expect(page.locator("#title")).to_have_text(name)


@pytest.mark.firefox
def test_the_keyboard_alone_searches_moves_splits_merges_groups_renames_and_undoes(
    start: Start, page: Page, cctop: Cctop, merged: str
) -> None:
    program, markup = editing(start, page), "<img src=x> Returns"
    open_topic(page, "billing")
    page.keyboard.type("/return\n")
    inside = [
        row
        for row, given in zip(ROWS, predicted(cctop, merged, TICKETS), strict=True)
        if given["topic_name"] == "billing"
    ]
    found = [row for row in inside if "return" in row["text"].lower()]
    expect(page.locator(".item")).to_have_count(len(found))
    page.keyboard.press("a")
    edit(page, "m", markup, f"The {len(found)} texts are in topic 4")
    expect(page.locator(".item")).to_have_count(0)
    given = [row["topic_name"] for row in predicted(cctop, merged, TICKETS)]
    assert sum(name == markup for name, row in zip(given, ROWS, strict=True) if row["label"] == "returns") > len(found)
    person = Annotator(program)
    wait_for(lambda: markup in [choice["name"] for choice in person.turn()["question"]["choices"]])

    open_topic(page, "login")
    edit(page, "s", "2", "is now")
    edit(page, "r", "Sign-in", "Changed one name")
    open_topic(page, "Sign-in")
    page.keyboard.press("Space")
    open_topic(page, "app")
    page.keyboard.press("Space")
    edit(page, "g", "Technical", "in group 6")
    edit(page, "j", "delivery", "one topic")
    assert page.locator("img[src=x]").count() == 0
    actions = [one["action"] for one in cctop.json("topics", "list", merged)["edits"]]
    assert actions == ["move", "split", "name", "group", "merge"]
    page.keyboard.press("u")
    expect(page.locator("#news")).to_contain_text("Undid the merger")
    page.fill("#filter", "")
    members = page.locator(".node.group:has-text('Technical') ~ .node[style*='depth: 1'] .name")
    assert sorted(members.all_text_contents()) == ["Sign-in", "app"]


def test_two_people_edit_at_once_and_neither_overrides_the_other(
    start: Start, page: Page, cctop: Cctop, merged: str
) -> None:
    program = editing(start, page)
    seen = json.loads(program.request("/api/tree")[1])["revision"]

    def colleague(**edit: str) -> int:
        return program.request("/api/edit", {"edit": edit, "revision": seen})[0]

    open_topic(page, "app")
    page.keyboard.type("rMine")
    assert colleague(action="rename", topic="app", name="Theirs") == 200
    page.keyboard.press("Enter")
    expect(page.locator("#fault")).to_contain_text("someone else")
    page.keyboard.press("Escape")
    expect(page.locator("#title")).to_have_text("Theirs")
    assert colleague(action="rename", topic="login", name="Sign-in") == 200, "another topic is free"
    assert colleague(action="undo") == 409
    cctop("topics", "rename", merged, "billing", "Money")
    page.fill("#filter", "")
    expect(page.locator(".node .name")).to_contain_text(["Money"])
    assert len(cctop.json("topics", "list", merged)["edits"]) == 3
    assert program.request("/api/tree", Authorization="Bearer wrong")[0] == 401


@pytest.mark.firefox
def test_a_pick_can_tick_several_topics(start: Start, page: Page) -> None:
    page.goto(start(questions="picks").link)
    expect(page.locator("#skip")).to_be_enabled()
    page.keyboard.type("+Lost|stolen\nFees\nSlip\n1")
    expect(page.locator("#hint")).to_have_text("Ticked: Lost|stolen · Fees")
    expect(page.locator("#skip")).to_be_enabled()
    page.keyboard.press("Enter")
    expect(page.locator("#answered")).to_have_text("1 answer")
    assert [row["topic"] for row in read_rows("pairs.csv")] == [r"Lost\|stolen|Fees"]
    assert sorted(page.locator(".choice .name").all_text_contents()) == ["Fees", "Lost|stolen"]


def test_the_report_has_a_title_a_tree_ids_a_breakdown_an_audit_and_a_form_without_quotes(
    cctop: Cctop, page: Page, merged: str
) -> None:
    cctop("topics", "group", merged, "Tech", "app", "login")
    rows = [
        row | {"channel": ["mail", "MAIL", "<b>chat", ""][(day + number) % 4], "date": f"2026-03-{day:02}"}
        for day in range(1, 21)
        for number, row in enumerate(ROWS)
        if (number + day) % 3 == 0 or (day == 20 and row["label"] in ("app", "login"))
    ]
    texts = write_rows("texts.csv", rows)
    cctop(
        "ask",
        texts,
        "--pairs",
        "audit.csv",
        "--model",
        merged,
        "--audit",
        30,
        "--questions",
        "picks",
        "--simulate",
        "label",
    )
    flags = ("--title", "<i>March", "--breakdown", "Channel", "--pairs", "audit.csv", "--date-column", "date")
    summary = cctop.json("report", merged, texts, *flags, "--counts", "counts.csv", "-o", "full.html")
    given = predicted(cctop, merged, texts, "--keep", "channel")
    tech = [row for row in given if row["parent_name"] == "Tech"]
    assert [(group["name"], group["texts"]) for group in summary["groups"]] == [("Tech", len(tech))]
    assert [rise["parent_name"] for rise in summary["rising_groups"]] == ["Tech"]
    assert sum(int(row["texts"]) for row in read_rows("counts.csv") if row["parent_name"] == "Tech") == len(tech)

    page.goto(Path("full.html").resolve().as_uri())
    expect(page.locator("h1")).to_have_text("<i>March")
    expect(page.locator("#audited")).to_contain_text(f"{100 * summary['audit']['accuracy']:.1f}%")
    expect(page.locator("#tree summary")).to_contain_text([re.compile("Tech.*Rising")])
    heads = page.locator("#breakdown th[scope=col]").all_text_contents()
    counts = dict(zip(map(str.lower, heads), page.locator("#breakdown .sum td").all_text_contents(), strict=True))
    assert len(heads) == 3 and int(counts["mail"]) == sum(row["channel"].lower() == "mail" for row in tech)
    quote = page.locator("#topics .quotes li").first
    assert {row["id"]: row["text"] for row in ROWS}[quote.locator("bdi").text_content()] == quote.locator(
        "span"
    ).text_content()

    cctop("report", merged, texts, *flags, "--no-quotes", "-o", "shared.html")
    shared = Path("shared.html").read_text()
    assert not [text for text in LABEL_OF if text[:20] in shared] and not re.search(r"T\d{3}|password", shared)
    page.goto(Path("shared.html").resolve().as_uri())
    page.fill("#search", "login")
    expect(page.locator("#list details:visible")).to_have_count(1)
