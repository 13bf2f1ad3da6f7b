"""What the page's benchmarks share: a running `cctop ask`, and a person in Chromium who knows the labels."""

import contextlib
import os
import random
import shutil
import subprocess
from collections.abc import Iterator

from playwright.sync_api import Page, sync_playwright
from runner import BINARY

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# The milliseconds from a key's event to the end of the frame that shows the next question.
TIME_NEXT_KEY = """() => {
  window.shown = new Promise((done) => addEventListener("keydown", (key) => {
    const observer = new MutationObserver(() => {
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => done(performance.now() - key.timeStamp)));
    });
    observer.observe(document.getElementById("texts"), { childList: true, subtree: true });
  }, { once: true, capture: true }));
}"""


@contextlib.contextmanager
def browser_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        path, sandbox = shutil.which("chromium"), os.geteuid() != 0
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS, chromium_sandbox=sandbox)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(600_000)
        yield page


@contextlib.contextmanager
def asking(page: Page, *args: object) -> Iterator[int]:
    """Gives the program's process id once its first question is on the page."""
    command = [BINARY, "ask", *map(str, args), "--listen", "127.0.0.1:0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as program:
        try:
            assert program.stdout
            page.goto(program.stdout.readline().strip())
            page.locator("#skip:enabled").wait_for()
            yield program.pid
        finally:
            program.terminate()


def answer(page: Page, label_of: dict[str, str], wrongly: bool = False) -> float:
    """Returns the milliseconds until the next question showed."""
    page.wait_for_function("() => !document.getElementById('skip').ariaDisabled")
    first, second = page.locator(".text").all_text_contents()
    if second:
        key = "s" if (label_of[first] == label_of[second]) != wrongly else "d"
    else:
        others = sorted(set(label_of.values()) - {label_of[first]}) if wrongly else []
        page.fill("#search", random.Random(first).choice(others) if others else label_of[first])
        # A name that is new, and a part of an old one, is offered last.
        if page.locator(".choice.fresh").count():
            page.keyboard.press("ArrowUp")
        key = "Enter"
    page.evaluate(TIME_NEXT_KEY)
    page.keyboard.press(key)
    return float(page.evaluate("window.shown"))


def caught_up(page: Page, answers: int) -> bool:
    """Waits for the topics from this many answers, and returns whether the page then says to stop."""
    headers = {"Authorization": f"Bearer {page.evaluate('localStorage.token')}"}
    while True:
        overview = page.request.get(f"{page.url}api/overview", headers=headers).json()
        if overview and not overview["growing"] and (overview["change"] or {"total": 0})["total"] == answers:
            return bool(answers and overview["change"]["settled"])
        page.wait_for_timeout(250)
