"""Who answers: people on a page, or a Python function."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from html import escape
from typing import Any

import numpy as np

from . import _native
from ._backend import Backend
from ._errors import Cancelled, InputError
from ._listener import Handler, in_notebook
from ._tables import is_path

Answerer = Callable[..., Any]

# By their answers file, which a page holds locked.
_open_pages: dict[str, Page] = {}


class Text(str):
    """A text that a question is about."""

    id: str


class Page:
    """The answering page, which is served until it is closed. A notebook shows it in the cell."""

    url: str
    """The link for anyone who is to answer."""

    def __init__(self, backend: Backend, arguments: Mapping[str, Any]) -> None:
        pairs = arguments["pairs"]
        first = pairs[0] if isinstance(pairs, list | tuple) and pairs else pairs
        self._pairs = os.path.realpath(first) if is_path(first) else ""
        # A cell that is run again takes the place of its earlier page.
        if earlier := _open_pages.get(self._pairs):
            earlier.close()
        call = "model.update" if arguments["model"] else "cctop.train"
        step = ("Score the model", "model.eval") if arguments.get("audit") else ("Make the model", call)
        steps = [(step[0], f"{step[1]}(texts, pairs={self._pairs!r})")]
        given = {"progress": False, **arguments, "framed": in_notebook(), "steps": steps}
        self._token, self._ended, link = _native.Token(), Future[None](), Future[dict[str, str]]()

        def serve() -> None:
            try:
                backend.run("page", given, {"link": link.set_result}, self._token)
            except Cancelled:
                pass
            except BaseException as error:
                (self._ended if link.done() else link).set_exception(error)
            finally:
                if not self._ended.done():
                    self._ended.set_result(None)

        self._thread = threading.Thread(target=serve, name="cctop page", daemon=True)
        self._thread.start()
        try:
            self.url, self._own_url = link.result()["url"], link.result()["own_url"]
        except BaseException:
            self.close()
            raise
        _open_pages[self._pairs] = self

    def wait(self) -> None:
        """Serves until Ctrl-C, and then closes the page."""
        try:
            self._ended.result()
        except KeyboardInterrupt:
            pass
        finally:
            self.close()

    def close(self) -> None:
        """Stops serving. Every answer is in the file already."""
        self._token.cancel()
        self._thread.join()
        if _open_pages.get(self._pairs) is self:
            del _open_pages[self._pairs]

    def __enter__(self) -> Page:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cctop.Page at {self.url}>"

    def _repr_html_(self) -> str:
        link = escape(self._own_url)
        size = "width: 100%; height: 680px; border: 0"
        return (
            f'<iframe title="Questions" src="{link}" allow="clipboard-write" style="{size}"></iframe>'
            f'<p><a href="{link}" target="_blank" rel="noreferrer">Open the page in a tab of its own</a></p>'
        )


def handlers_of(answerer: Answerer) -> dict[str, Handler]:
    if not callable(answerer):
        raise InputError("`answerer` cannot be called", "pass a function", "answerer")

    def refuse(reply: object, hint: str) -> InputError:
        return InputError(f"`answerer` returned {reply!r:.60}", f"{hint}, or None to pass", "answerer")

    def pair(question: dict[str, Any]) -> bool | None:
        reply = answerer(_text(question["a"]), _text(question["b"]))
        if not isinstance(reply, bool | np.bool_ | None):
            raise refuse(reply, "answer a pair with True or False")
        return None if reply is None else bool(reply)

    def pick(question: dict[str, Any]) -> list[str] | None:
        reply = answerer(_text(question["text"]), [choice["name"] for choice in question["choices"]])
        names = reply if isinstance(reply, list | tuple) else [reply]
        if reply is not None and not all(isinstance(name, str | np.integer) or type(name) is int for name in names):
            raise refuse(reply, "answer a pick with a topic's name or a list of names")
        return None if reply is None else [str(name) for name in names]

    return {"pair": pair, "pick": pick}


def _text(shown: dict[str, str]) -> Text:
    text = Text(shown["text"])
    text.id = shown["id"]
    return text


@atexit.register
def _close_all() -> None:
    for page in list(_open_pages.values()):
        page.close()


os.register_at_fork(after_in_child=_open_pages.clear)
