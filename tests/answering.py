"""A running `cctop ask`, and people who answer it in a browser or over HTTP."""

import http.client
import json
import signal
import subprocess
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import Page, expect
from support import TICKETS, read_rows, wait_for

ROWS = read_rows(TICKETS)
LABEL_OF = {row["text"]: row["label"] for row in ROWS}
TIMEOUT_SECONDS = 60

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


class Program:
    """A running `cctop ask`."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.link = process.stdout.readline().strip()
        assert self.link, process.stderr.read()
        self.port = urlsplit(self.link).port
        self.site, self.token = self.link.split("#token=")

    def request(self, path: str, body: object = None, **headers: str) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        usual = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        headers = usual | {k.replace("_", "-"): v for k, v in headers.items()}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    def overview(self, answers: int) -> dict[str, Any]:
        """The topics, once they follow from this many answers."""

        def current() -> dict[str, Any] | None:
            found = json.loads(self.request("/api/overview")[1])
            return found if found and (found["change"] or {"total": 0})["total"] == answers else None

        return wait_for(current)

    def stop(self, how: signal.Signals = signal.SIGKILL) -> str:
        self.process.send_signal(how)
        return self.process.communicate()[1]


class Annotator:
    """Makes the page's calls, without a browser."""

    def __init__(self, program: Program, name: str = "ana") -> None:
        self.program, self.name = program, name
        wait_for(lambda: self.turn()["ready"])

    def turn(self, action: str | dict[str, list[str]] | None = None) -> dict[str, Any]:
        body = {"session": self.name, "by": self.name, "action": action and [self.view["turn"], action]}
        status, text = self.program.request("/api/turn", body)
        assert status == 200, text
        self.view = json.loads(text)
        return self.view

    @property
    def texts(self) -> list[str]:
        return [side["text"] for side in self.view["question"]["texts"]]

    def answer(self, count: int = 1) -> None:
        for _ in range(count):
            self.turn(truth(self.texts))


def truth(texts: list[str]) -> str | dict[str, list[str]]:
    if len(texts) == 1:
        return {"picks": [LABEL_OF[texts[0]]]}
    return "same" if LABEL_OF[texts[0]] == LABEL_OF[texts[1]] else "different"


Start = Callable[..., Program]


def shown(page: Page) -> list[str]:
    expect(page.locator("#same")).to_be_enabled()
    return page.locator(".text").all_text_contents()


def press(page: Page, key: str) -> list[str]:
    """Returns the texts that were on show, once others are."""
    before = shown(page)
    page.keyboard.press(key)
    wait_for(lambda: page.locator(".text").all_text_contents() != before or page.locator("#pause").is_visible())
    return before


def saved_actions(path: str = "pairs.csv") -> list[tuple[list[str], str, str]]:
    return [([row["text_a"], row["text_b"]], row["same"], row["action"]) for row in read_rows(path)]
