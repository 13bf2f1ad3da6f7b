"""The exceptions, and messages that name arguments where the command's would name flags."""

import re

# What stands between backticks is a user's own text, or a command, and stays as it is.
_FLAG = re.compile(r"`[^`]*`|--([a-z][a-z-]*)(?: (?:NAME|PAIRS|FILE|URL|COLUMN)\b)?|\b(TEXTS|PAIRS)\b")


class Error(Exception):
    """The work failed."""


class InputError(Error, ValueError):
    """An argument, or the data in it, cannot be used. Nothing was changed."""

    message: str
    hint: str
    """What to do about it."""
    argument: str | None
    """The argument at fault, or else the one that mends it, if there is one."""

    def __init__(self, message: str, hint: str, argument: str | None = None) -> None:
        self.message, self.hint = without_flags(message), without_flags(hint)
        named = (name for text in (message, hint) for match in _FLAG.finditer(text) if (name := _argument(match)))
        self.argument = argument or next(named, None)
        super().__init__(self.message, self.hint, self.argument)

    def __str__(self) -> str:
        return f"{self.message}\nHint: {self.hint}"


class Cancelled(Error):
    """The work was stopped from another thread, or on the cluster."""


class Detached(Error):
    """The cluster has the job whose id this holds."""


class DataWarning(UserWarning):
    """Something may be wrong, though the work goes on."""


def without_flags(message: str) -> str:
    return _FLAG.sub(lambda match: f"`{name}`" if (name := _argument(match)) else match[0], message)


def _argument(match: re.Match[str]) -> str:
    return (match[1] or match[2] or "").lower().replace("-", "_")
