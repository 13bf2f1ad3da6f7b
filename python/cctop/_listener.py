"""Shows what an operation reports: a progress bar, warnings, and sentences for the logger `cctop`."""

import json
import logging
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ._errors import DataWarning, without_flags

Handler = Callable[[dict[str, Any]], object]

_LOGGER = logging.getLogger("cctop")
_SECONDS_BEFORE_A_BAR = 1


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class Listener:
    """`handlers` take the kinds of message that only one operation sends."""

    def __init__(self, progress: bool | None, handlers: Mapping[str, Handler]) -> None:
        self._shows_progress, self._handlers = progress, handlers
        self._bar: Any = None
        self._title = ""

    def __call__(self, text: str) -> str:
        message = json.loads(text)
        match message["kind"]:
            case "info":
                _LOGGER.info("%s", without_flags(message["text"]))
            case "warning":
                warnings.warn(without_flags(message["text"]), DataWarning, stacklevel=_depth_of_caller())
            case "progress":
                self._show(message)
            case "ended":
                self.close()
            case kind:
                return json.dumps(self._handlers[kind](message))
        return "null"

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def _show(self, stage: dict[str, Any]) -> None:
        if self._shows_progress is None:
            self._shows_progress = in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
        if not self._shows_progress:
            return
        if self._bar is None or stage["title"] != self._title:
            self.close()
            self._title = stage["title"]
            self._bar = tqdm(desc=self._title, unit=f" {stage['unit']}", delay=_SECONDS_BEFORE_A_BAR, miniters=0)
        self._bar.total = stage["total"] or None
        self._bar.set_postfix_str(stage["waiting"] or "", refresh=False)
        self._bar.update(stage["done"] - self._bar.n)


def _depth_of_caller() -> int:
    depth = 1
    while (frame := sys._getframe(depth)).f_back and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        depth += 1
    return depth
