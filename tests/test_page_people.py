"""The answering page as people meet it: their hands, their names, their phones and their machine's other users."""

import os
import pty
import stat
import subprocess
from pathlib import Path

import pytest
from answering import Annotator, Program, Start, press, saved_actions, shown
from playwright.sync_api import Browser, Page, expect
from support import BINARY, TICKETS, Cctop, read_rows, wait_for, write_rows


def names() -> list[str]:
    return [row["by"] for row in read_rows("pairs.csv")]


def type_name(page: Page, name: str) -> None:
    expect(page.locator("#name")).to_be_focused()
    page.fill("#name", name)
    page.keyboard.press("Enter")
    expect(page.locator("#person")).to_have_text(name)


@pytest.mark.firefox
def test_a_question_that_was_seen_gets_one_answer(start: Start, page: Page) -> None:
    page.goto(start().link)
    seen = [shown(page)]

    def next_question() -> None:
        wait_for(lambda: shown(page) != seen[-1])
        seen.append(shown(page))

    page.dblclick("#same")
    next_question()
    page.keyboard.press("Space")
    page.keyboard.press("Enter")
    # The second click of a slow double click.
    page.locator("#same").dispatch_event("click", {"detail": 2})

    # A double tap, whose second half comes as soon as the next question has.
    page.evaluate("""() => new MutationObserver((_, observer) => {
      observer.disconnect();
      setTimeout(() => document.getElementById("same").click());
    }).observe(document.getElementById("texts"), { childList: true, subtree: true })""")
    page.click("#different")
    next_question()

    page.focus("#skip")
    page.keyboard.down("Enter")
    next_question()
    for _ in range(5):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    # The button has kept the focus, for those who use no mouse.
    press(page, "Space")
    assert saved_actions() == [(seen[0], "yes", ""), (seen[1], "no", ""), (seen[2], "", "skip"), (seen[3], "", "skip")]


@pytest.mark.firefox
def test_a_name_outlasts_its_tab_and_goes_to_nobody_else(start: Start, page: Page, browser: Browser) -> None:
    program = start("--by", "Alice")
    page.goto(program.link)
    press(page, "s")
    with browser.new_context() as colleague:
        with colleague.new_page() as tab:
            tab.goto(program.link)
            type_name(tab, "Bob")
            press(tab, "s")
        with colleague.new_page() as tab:
            tab.goto(program.link)
            press(tab, "s")
    page.click("#person")
    type_name(page, "Alice Ng")
    with page.context.new_page() as tab:
        tab.goto(program.link)
        press(tab, "s")
    assert names() == ["Alice", "Bob", "Bob", "Alice Ng"]


def test_a_typed_name_comes_before_the_login_and_after_by(start: Start, page: Page) -> None:
    program = start(pairs="first.csv")
    page.goto(program.link)
    page.click("#person")
    type_name(page, "Bob")
    for flags in [(), ("--by", "Carol")]:
        program.stop()
        page.goto("about:blank")
        program = start("--listen", f"127.0.0.1:{program.port}", *flags)
        page.goto(program.link)
        press(page, "s")
    assert names() == ["Bob", "Carol"]


def test_a_shared_link_asks_even_its_first_visitor_for_a_name(start: Start, page: Page, browser: Browser) -> None:
    program = start("--listen", "0.0.0.0:0", "--by", "Alice & Zoë")
    site = f"http://127.0.0.1:{program.port}/"
    page.goto(f"{site}#token={program.token}")
    type_name(page, "Bob")
    press(page, "s")
    own_link = next(line for line in program.process.stderr if "yours" in line).split()[-1]
    with browser.new_context() as owner:
        tab = owner.new_page()
        tab.goto(own_link.replace(program.site, site))
        press(tab, "s")
    assert names() == ["Bob", "Alice & Zoë"]


def test_two_spellings_of_a_name_are_one_person(start: Start) -> None:
    program = start()
    Annotator(program, "ANA")
    assert Annotator(program, "Ana").view["others"] == []


def test_the_machines_other_users_cannot_get_in(start: Start, cctop: Cctop) -> None:
    program = start()
    for path, body in [
        ("/api/overview", None),
        ("/api/turn", {"session": "a", "by": "a"}),
        ("/api/leave", {"session": "a"}),
    ]:
        assert program.request(path, body, Authorization="")[0] == 401
    assert program.token not in program.request("/")[1]
    assert start(pairs="other.csv").token != program.token

    secret = cctop.cache / "page-secret"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    secret.chmod(0o644)
    program.stop()
    assert start().token != program.token


@pytest.mark.firefox
def test_the_browser_is_started_without_the_token_in_its_arguments(cctop: Cctop, tiny: Path, page: Page) -> None:
    Path("xdg-open").write_text('#!/bin/sh\necho "$@" >part && mv part arguments\n')
    Path("xdg-open").chmod(0o755)
    environment = cctop.environment | {"PATH": f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"}
    command = [BINARY, "ask", TICKETS, "--pairs", "pairs.csv", "--encoder", tiny, "--listen", "127.0.0.1:0"]
    command += ["--questions", "pairs"]
    terminal = pty.openpty()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=terminal[1], text=True) as process:
        try:
            token = Program(process).token
            wait_for(Path("arguments").exists)
            opened = Path(Path("arguments").read_text().strip())
            assert token not in str(opened) and stat.S_IMODE(opened.stat().st_mode) == 0o600
            page.goto(opened.as_uri(), wait_until="commit")
            assert len(shown(page)) == 2
        finally:
            process.kill()
            for end in terminal:
                os.close(end)


@pytest.mark.firefox
def test_on_a_phone_the_buttons_are_on_screen_and_a_long_text_says_so(start: Start, page: Page) -> None:
    page.goto(start(texts=write_rows("two.csv", [{"text": "Short"}, {"text": "A long text. " * 300}])).link)
    short, long = (page.locator("article").nth(shown(page).index("Short") ^ other) for other in (0, 1))
    for width, height in [(360, 640), (568, 320), (844, 340), (932, 370)]:
        page.set_viewport_size({"width": width, "height": height})
        for button in page.locator("#actions button").all():
            expect(button).to_be_in_viewport(ratio=1)
        assert long.bounding_box()["y"] + long.bounding_box()["height"] <= page.locator("#same").bounding_box()["y"]
        assert long.locator(".scroll").bounding_box()["height"] > 100
        expect(long.locator(".more")).to_be_in_viewport(ratio=1)
        expect(short.locator(".more")).to_be_hidden()
    long.locator(".scroll").evaluate("text => { text.scrollTop = text.scrollHeight }")
    expect(long.locator(".more")).to_be_hidden()


@pytest.mark.firefox
def test_a_line_takes_the_direction_of_its_words(start: Start, page: Page) -> None:
    lines = {
        "Re: ההזמנה שלי לא הגיעה": "rtl",
        "RE: Fwd: [EXT] شكرا https://shop.example/orders/17": "rtl",
        "iPhone לא נטען אחרי העדכון": "rtl",
        "Please tell me what שלום means": "ltr",
        "4711": "rtl",
    }
    reply = "\n".join(lines)
    page.goto(start(texts=write_rows("two.csv", [{"text": reply}, {"text": "Other"}])).link)
    text = page.locator(".text").nth(shown(page).index(reply))
    found = text.locator("span").evaluate_all("lines => lines.map((line) => getComputedStyle(line).direction)")
    assert found == list(lines.values())
    expect(page.locator("#topics .examples li", has_text="iPhone")).to_have_attribute("dir", "rtl")
