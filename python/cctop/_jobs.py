"""A job on a cluster."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ._backend import Backend
from ._errors import Cancelled, Error
from ._options import Path

Result = TypeVar("Result")


class Job(Generic[Result]):
    """A handle to a job, which goes on even if this process ends."""

    id: str

    def __init__(self, id: str, backend: Backend, call: Callable[[], Result] | None = None) -> None:
        self.id, self._backend, self._call = id, backend, call

    def __repr__(self) -> str:
        return f"<cctop.Job {self.id[:12]}>"

    def status(self) -> dict[str, Any]:
        """What `cctop jobs show --json` prints. Its `state` is queued, running, done, failed or cancelled."""
        return dict(self._do("status"))

    def log(self) -> list[dict[str, str]]:
        """The latest lines of its log."""
        return list(self._do("log"))

    def wait(self) -> None:
        """Waits until it ends, and raises if it failed or was cancelled. Ctrl-C leaves it running."""
        try:
            self._do("wait")
        except Error:
            if self.status()["state"] == "cancelled":
                raise Cancelled(f"the job {self.id[:12]} was cancelled") from None
            raise

    def result(self) -> Result:
        """Waits, and returns what the call that started it would have returned."""
        if self._call is None:
            raise Error("only a job from `start` knows its call; `fetch` writes any job's result")
        self.wait()
        # The cluster knows the job again, and does none of its work twice.
        return self._call()

    def cancel(self) -> None:
        """Stops it. Starting it again carries on from its checkpoints."""
        self._do("cancel")

    def fetch(self, output: Path, *, force: bool = False) -> None:
        """Waits, and writes its result as `cctop jobs fetch` does."""
        self._do("fetch", output=output, force=force)

    def _do(self, action: str, **arguments: Any) -> Any:
        return self._backend.summary("job", {"id": self.id, "action": action, **arguments})
