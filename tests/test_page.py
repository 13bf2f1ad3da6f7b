"""The answering page, in browsers and over HTTP."""

import functools
import http.client
import http.server
import os
import resource
import shlex
import shutil
import signal
import subprocess
import threading
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from answering import LABEL_OF, ROWS, Annotator, Start, press, saved_actions, shown
from playwright.sync_api import Page, expect
from support import ROOT, TICKETS, Cctop, read_rows, wait_for, write_rows

HELPDESK = ROOT / "demo/helpdesk"
HELPDESK_COLUMNS = ["--text-column", "Description", "--id-column", "Ticket ID"]


@pytest.mark.firefox
def test_each_key_is_a_row_with_who_and_when(start: Start, page: Page, cctop: Cctop) -> None:
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    program = start("--by", "Ana Lima")
    page.goto(program.link)
    first, second, third = press(page, "s"), press(page, "d"), press(page, "k")
    fourth = press(page, "u")
    assert press(page, "u") == third
    assert press(page, "s") == second
    assert press(page, "d") == third
    assert shown(page) == fourth
    assert saved_actions() == [
        (first, "yes", ""),
        (second, "no", ""),
        (third, "", "skip"),
        (third, "", "undo"),
        (second, "", "undo"),
        (second, "yes", ""),
        (third, "no", ""),
    ]
    for row in read_rows("pairs.csv"):
        assert row["by"] == "Ana Lima"
        assert abs(datetime.now(UTC) - datetime.fromisoformat(row["at"])).total_seconds() < 600
    press(page, "u")
    expect(page.locator("#answered")).to_have_text("2 answers")
    assert all(url.startswith(program.site) for url in requested)

    command = page.locator(".step code").first.text_content()
    assert f"2 answers are saved. Next: {command}" in program.stop(signal.SIGINT)
    assert cctop.json(*shlex.split(command)[1:])["answers"] == 2


@pytest.mark.firefox
def test_a_killed_program_loses_nothing_and_the_open_page_carries_on(start: Start, page: Page) -> None:
    program = start()
    page.goto(program.link)
    answered = [press(page, "s") for _ in range(5)]
    program.stop()
    expect(page.locator("#trouble")).to_contain_text("does not answer")
    expect(page.locator("#same")).to_be_disabled()
    torn = 'T001,T002,"The two-factor'
    Path("pairs.csv").write_text(Path("pairs.csv").read_text() + torn)

    start("--listen", f"127.0.0.1:{program.port}")
    answered += [press(page, "d") for _ in range(5)]
    assert [texts for texts, *_ in saved_actions()] == answered
    assert len({frozenset(texts) for texts in answered}) == 10
    assert Path("pairs.csv.torn").read_text() == torn + "\n"
    expect(page.locator("#trouble")).to_be_hidden()


@pytest.mark.firefox
def test_texts_stay_text_in_any_script_and_length(start: Start, page: Page) -> None:
    markup = '<img src=x onerror="document.title=1"></p><script>document.title=1</script> &amp;'
    arabic, formula = "لم يصل طلبي بعد، أين هو؟", '=1+1\n\t"注文"; 🙂'
    texts = [markup, arabic, formula, "W" * 3000, "long " * 10_000 + "end"]
    rows = [{"id": f"<b>{number}</b>", "text": text} for number, text in enumerate(texts)]
    page.goto(start("--by", "<i>ana</i>", texts=write_rows("a b's.csv", rows)).link)
    expect(page.locator("#topics details").first).to_be_visible()
    seen, place = set(), page.locator("#same").bounding_box()
    for _ in range(10):
        for text, element in zip(shown(page), page.locator(".text").all(), strict=True):
            assert element.evaluate("e => getComputedStyle(e).direction") == ("rtl" if text == arabic else "ltr")
            assert element.evaluate("e => e.scrollWidth <= e.parentElement.clientWidth")
        assert page.locator("#same").bounding_box()["x"] == place["x"]
        expect(page.locator("#same")).to_be_in_viewport()
        assert page.locator("main img, aside img, body script, b, i").count() == 0
        seen |= set(press(page, "d"))
    assert seen == {*texts[:4], texts[4][:10_000] + "…"}
    assert page.title() == "cctop"
    expect(page.locator("#pause")).to_contain_text("Nothing is left to ask")
    expect(page.locator("#verdict")).to_contain_text("You can stop")
    assert shlex.split(page.locator(".step code").first.text_content())[2] == "a b's.csv"
    assert {text for pair, *_ in saved_actions() for text in pair} == {*texts} - {formula} | {"'" + formula}


def test_the_page_shows_the_topics_and_says_when_to_stop(start: Start, page: Page) -> None:
    program = start(encoder=None)
    page.goto(program.link)
    ana = Annotator(program)
    ana.answer(30)
    expect(page.locator("#reason")).to_contain_text("The last 15 answers moved")
    expect(page.locator("#verdict")).to_have_text("Keep going")
    for answers in range(80, 331, 50):
        ana.answer(50)
        overview = program.overview(answers)
    expect(page.locator("#verdict")).to_contain_text("You can stop")
    expect(page.locator("#topics .size")).to_have_text(["20"] * 5)
    page.locator("#topics summary").first.click()
    expect(page.locator("#topics .examples li").first).to_be_visible()
    assert all(topic["phrases"] for topic in overview["topics"])
    labels = [{LABEL_OF[text] for text in topic["examples"]} for topic in overview["topics"]]
    assert sorted(map(list, labels)) == [[label] for label in sorted(set(LABEL_OF.values()))]

    grounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(grounds) == 2
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.firefox
def test_colleagues_need_the_token_and_give_their_names(start: Start, page: Page) -> None:
    program = start("--listen", "0.0.0.0:0")
    token = program.token
    for path, body in [("/api/overview", None), ("/api/turn", {"session": "a", "by": "a"})]:
        assert program.request(path, body, Authorization="")[0] == 401
        assert program.request(path, body, Authorization=f"Bearer {token[:-1]}")[0] == 401
        assert program.request(path, body, Authorization=f"Bearer {token}", Host="laptop.example")[0] == 200
    page.goto(f"http://127.0.0.1:{program.port}/")
    expect(page.locator("#trouble")).to_contain_text("with its token")
    page.goto(f"http://127.0.0.1:{program.port}/#token={token}")
    expect(page.locator("#name")).to_be_focused()
    page.locator("#name").press_sequentially("Susa Dusk")
    page.keyboard.press("Enter")
    press(page, "s")
    assert [row["by"] for row in read_rows("pairs.csv")] == ["Susa Dusk"]
    assert token not in page.url


def test_other_sites_are_refused(start: Start, page: Page, tmp_path: Path) -> None:
    program = start()
    assert urlsplit(program.link).hostname == "127.0.0.1"
    turn, own = {"session": "a"}, f"localhost:{program.port}"
    assert program.request("/api/turn", turn, Host=own, Origin=f"http://{own}")[0] == 200
    for headers in [{"Origin": "http://other.example"}, {"Origin": "null"}, {"Host": "other.example"}]:
        assert program.request("/api/turn", turn, **headers)[0] == 403
    assert program.request("/api/turn", {"session": "a" * 5000})[0] == 413

    (tmp_path / "site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    assert page.goto(f"{program.site}api/overview").status == 401, "typed into the address bar, it lacks only the token"
    page.go_back()
    with page.expect_response(f"{program.site}api/overview") as followed:
        page.evaluate("link => { location = link }", f"{program.site}api/overview")
    assert followed.value.status == 403


def test_people_who_answer_at_once_never_share_a_question(start: Start) -> None:
    program = start()
    people = [Annotator(program, name) for name in ("ana", "ben", "chi")]
    threads = [threading.Thread(target=person.answer, args=[60]) for person in people]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({frozenset(texts) for texts, *_ in saved_actions()}) == len(saved_actions()) == 180
    assert people[0].turn()["others"] == ["ben", "chi"]

    program.request("/api/leave", {"session": "ben"})
    people[0].answer()
    assert people[0].texts == people[1].texts


def test_a_request_that_comes_twice_answers_once(start: Start) -> None:
    ana = Annotator(start())
    before = ana.view
    ana.turn("same")
    ana.view = before
    ana.turn("same")
    assert len(saved_actions()) == 1


def test_a_contradiction_is_asked_again_and_of_someone_else(start: Start) -> None:
    a, b, c = [text for text, label in LABEL_OF.items() if label == "billing"][:3]
    said = [(a, b, "yes"), (b, c, "yes"), (a, c, "no")]
    write_rows("pairs.csv", [{"text_a": a, "text_b": b, "same": same, "by": "ana"} for a, b, same in said])
    program = start()
    ana, ben = Annotator(program, "ana"), Annotator(program, "ben")
    program.overview(3)
    ana.answer(10)
    assert "again" not in [action for *_, action in saved_actions()]
    ben.answer()
    assert ben.view["question"]["again"]
    assert set(ben.texts) < {a, b, c}


def test_undoing_a_second_look_brings_the_first_answer_back(start: Start) -> None:
    a, b, c = list(LABEL_OF)[:3]
    said = [(a, b, "yes"), (b, c, "yes"), (a, c, "no")]
    write_rows("pairs.csv", [{"text_a": a, "text_b": b, "same": same, "by": "ana"} for a, b, same in said])
    program = start(texts=write_rows("three.csv", ROWS[:3]))
    program.overview(3)
    ana = Annotator(program)
    [first] = [same for a, b, same in said if {a, b} == set(ana.texts)]
    ana.turn("different" if first == "yes" else "same")
    assert ana.turn("undo")["answered"] == 3
    assert [(same, action) for _, same, action in saved_actions()[4:]] == [("", "undo"), (first, "")]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_spreadsheet_that_saves_an_older_copy_costs_no_answer(start: Start, in_place: bool) -> None:
    ana = Annotator(start())
    ana.answer(4)
    loaded = read_rows("pairs.csv")
    ana.answer(2)
    later = read_rows("pairs.csv")[4:]
    edited = [loaded[0] | {"same": ""}, *loaded[2:]]
    write_rows("pairs.csv" if in_place else "saved.csv", edited)
    if not in_place:
        os.replace("saved.csv", "pairs.csv")
    ana.answer()
    assert read_rows("pairs.csv")[:-1] == edited + later
    assert ana.view["answered"] == 5
    assert "lacked the latest 2 rows" in ana.view["notice"][1]
    assert ana.program.overview(5)["topics"]


def test_a_file_that_was_spoilt_pauses_the_page_until_it_is_put_right(start: Start) -> None:
    ana = Annotator(start())
    ana.answer(2)
    rows, question = read_rows("pairs.csv"), ana.texts
    write_rows("pairs.csv", [rows[0] | {"same": "maybe"}])
    assert "row 2: `same` is `maybe`" in ana.turn("same")["paused"]
    assert (ana.texts, len(saved_actions())) == (question, 1)
    assert [read_rows(path) for path in Path().glob("pairs.rescued-*.csv")] == [rows]
    write_rows("pairs.csv", rows[:1])
    assert ana.turn("same")["paused"] is None
    assert read_rows("pairs.csv")[:2] == rows
    assert saved_actions()[2] == (question, "yes", "")


def test_the_page_stays_on_a_question_whose_answer_did_not_fit_the_disk(
    start: Start, monkeypatch: pytest.MonkeyPatch
) -> None:
    # With SIGXFSZ ignored, as Python has it, a limit on file size fails a write as a full disk does.
    monkeypatch.setattr(subprocess, "Popen", functools.partial(subprocess.Popen, restore_signals=False))
    ana = Annotator(start())
    ana.answer()
    before, question, pid = Path("pairs.csv").read_bytes(), ana.texts, ana.program.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (len(before) + 10, limits[1]))
    assert "not saved" in ana.turn("same")["failure"]
    assert (ana.texts, Path("pairs.csv").read_bytes()) == (question, before)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    assert ana.turn("same")["answered"] == len(saved_actions()) == 2


@pytest.mark.parametrize("name", ["pairs.tsv", "pairs.jsonl"])
def test_other_plain_formats_carry_on_from_simulated_answers(start: Start, cctop: Cctop, tiny: Path, name: str) -> None:
    simulate = ["ask", TICKETS, "--pairs", name, "--simulate", "label", "--encoder", tiny, "--budget"]
    cctop(*simulate, 10)
    ana = Annotator(start(pairs=name))
    ana.answer(3)
    ana.turn("undo")
    assert "holds its lock" in cctop(*simulate, 20, code=2).stderr
    ana.program.stop()
    assert cctop.json(*simulate, 20)["added"] == 8


def test_tuning_goes_on_behind_the_questions(start: Start, cctop: Cctop) -> None:
    ana = Annotator(start("--tune"))
    ana.answer(100)
    wait_for(lambda: cctop.committed("train"))
    ana.answer(20)
    assert ana.program.overview(120)["topics"]


def test_with_a_model_old_topics_keep_their_names_and_a_new_one_is_marked(start: Start, cctop: Cctop) -> None:
    known = write_rows("known.csv", [row for row in ROWS if row["label"] != "delivery"])
    cctop("ask", known, "--pairs", "pairs.csv", "--simulate", "label", "--budget", 120)
    cctop("train", known, "--pairs", "pairs.csv", "--label-column", "label", "--frozen", "-o", "model")
    program = start("--model", "model", encoder=None)
    ana = Annotator(program)
    ana.answer(60)
    first, *others = program.overview(180)["topics"]
    assert first["new"] and {LABEL_OF[text] for text in first["examples"]} == {"delivery"}
    assert {topic["name"] for topic in others if not topic["new"]} == set(LABEL_OF.values()) - {"delivery"}
    cctop(*shlex.split(ana.view["steps"][0]["command"])[1:])
    assert len(cctop.json("topics", "list", "next-model")["topics"]) == 5


def test_merged_and_retired_topics_are_not_listed_as_new(start: Start, cctop: Cctop) -> None:
    cctop("ask", TICKETS, "--pairs", "pairs.csv", "--simulate", "label", "--budget", 150)
    cctop("train", TICKETS, "--pairs", "pairs.csv", "--label-column", "label", "--frozen", "-o", "model")
    merged, kept, retired, *others = sorted(set(LABEL_OF.values()))
    cctop("topics", "merge", "model", merged, kept, "--into", kept)
    cctop("topics", "retire", "model", retired)
    topics = start("--model", "model", encoder=None).overview(0)["topics"]
    assert not any(topic["new"] for topic in topics)
    assert {topic["name"]: topic["size"] for topic in topics} == {kept: 40} | dict.fromkeys(others, 20)
    assert len(topics) == 3


def test_with_a_model_the_advice_is_about_what_is_new(start: Start, page: Page, cctop: Cctop) -> None:
    cctop("ask", HELPDESK / "march.csv", *HELPDESK_COLUMNS, "--pairs", "old.csv", "--simulate", "Truth", "--budget", 80)
    cctop("train", HELPDESK / "march.csv", *HELPDESK_COLUMNS, "--pairs", "old.csv", "--frozen", "-o", "model")
    week = read_rows(HELPDESK / "week-14.csv")
    subject = {row["Description"]: row["Truth"] for row in read_rows(HELPDESK / "march.csv") + week}
    program = start("--model", "model", texts=HELPDESK / "week-14.csv", encoder=None)
    page.goto(program.link)
    expect(page.locator("#reason")).to_contain_text("no topic for 1 group")
    expect(page.locator("#verdict")).to_have_text("Keep going")
    ana = Annotator(program)
    for _ in range(30):
        ana.turn("same" if len({subject[text] for text in ana.texts}) == 1 else "different")
    overview = program.overview(30)
    assert overview["novelty"]["settled"] and all(topic["size"] for topic in overview["topics"] if topic["new"])
    expect(page.locator("#verdict")).to_contain_text("You can stop")

    old_subjects = {row["Truth"] for row in read_rows(HELPDESK / "march.csv")}
    ordinary = write_rows("ordinary.csv", [row for row in week if row["Truth"] in old_subjects])
    page.goto(start("--model", "model", texts=ordinary, pairs="ordinary-pairs.csv", encoder=None).link)
    expect(page.locator("#verdict")).to_have_text("Nothing looks new")


def test_a_few_texts_need_few_answers_before_the_advice(start: Start) -> None:
    program = start(texts=write_rows("few.csv", ROWS[:30]))
    Annotator(program).answer(60)
    assert program.overview(60)["change"]["too_few"] == 0


@pytest.mark.firefox
def test_an_audit_on_the_page_ends_with_its_result(start: Start, page: Page, cctop: Cctop, frozen_model: Path) -> None:
    program = start("--model", frozen_model, "--audit", 6, encoder=None)
    page.goto(program.link)
    press(page, "k")
    for key in "ssdsds":
        assert "%" not in page.locator("#pause").text_content()
        press(page, key)
    expect(page.locator("#pause")).to_contain_text("The audit is complete")
    assert [row["split"] for row in read_rows("pairs.csv")] == ["test"] * 7

    command = shlex.split(page.locator(".step code").text_content())[1:]
    scores, result = cctop.json(*command), page.locator("#pause-detail").text_content()
    assert scores["audited"] == 6
    assert result.startswith(f"Precision is {scores['precision']:.0%}: that is how often two")
    assert result in cctop(*command).stdout and result in program.stop(signal.SIGINT)


def test_the_next_commands_run_while_the_page_is_open(start: Start, cctop: Cctop) -> None:
    ana = Annotator(start())
    ana.answer(20)
    train, audit = (shlex.split(step["command"])[1:] for step in ana.view["steps"])
    cctop(*train)
    assert cctop.json(*audit, "--simulate", "label")["added"] == 300
    assert ana.turn("same")["answered"] == 21


def test_what_cannot_work_is_refused_before_the_page_opens(cctop: Cctop, tiny: Path) -> None:
    def refusal(pairs: str, *flags: str) -> str:
        return cctop("ask", TICKETS, "--pairs", pairs, "--encoder", tiny, *flags, code=2).stderr

    Path("latin.csv").write_bytes(b"text_a,text_b,same\ncaf\xe9,b,yes\n")
    shutil.copy(TICKETS, "texts.csv")
    assert "not plain CSV" in refusal("pairs.xlsx") and "not plain CSV" in refusal("pairs.csv.gz")
    assert "not UTF-8" in refusal("latin.csv", "--encoding", "latin1")
    assert "its columns are `id`" in refusal("texts.csv")
    assert Path("texts.csv").read_bytes() == TICKETS.read_bytes()
    assert "cannot listen" in refusal("pairs.csv", "--listen", "8377")
    assert "too weak" in refusal("pairs.csv", "--page-token", "secret")
    assert "keep running" in refusal("pairs.csv", "--detach")
    assert "cannot be used with" in refusal("pairs.csv", "--by", "ana", "--export", "5")
    assert not cctop.committed("embed")
