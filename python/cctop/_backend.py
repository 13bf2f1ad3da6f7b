"""Runs the native operations, on this machine's workers or on a cluster."""

import atexit
import json
import os
import re
import weakref
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import pyarrow as pa

from . import _native, _programs
from ._errors import Error, InputError
from ._listener import Handler, Listener
from ._tables import native_arguments

# While it is set, a call ends with `Detached` as soon as the cluster has its job.
detaching = ContextVar("detaching", default=False)

_WORKER = "cctop-worker"
_backends: "weakref.WeakSet[Backend]" = weakref.WeakSet()


class Backend:
    """Without a `url` it takes the environment's cluster, as the command does, or else this machine."""

    def __init__(self, **cluster: Any) -> None:
        self._cluster = cluster
        self._kept: tuple[dict[str, Any], _native.Client] | None = None
        _backends.add(self)

    def run(
        self,
        operation: str,
        arguments: Mapping[str, Any],
        handlers: Mapping[str, Handler] | None = None,
        token: _native.Token | None = None,
    ) -> tuple[Any, list[pa.RecordBatch]]:
        """Returns the operation's summary and its table."""
        given = native_arguments(arguments)
        listener = Listener(given.pop("progress", None), handlers or {})
        client = self._client(given.pop("device", None), given.pop("workers", None))
        try:
            summary, batches = _native.run(operation, client, given, listener, token or _native.Token())
        except KeyboardInterrupt:
            # A notebook keeps the traceback, and with it this frame's variables.
            del client
            self.close()
            raise
        except Error as error:
            if f"cannot start `{_WORKER}`" in str(error):
                raise Error("this install has no worker: install `cctop`, or call `cctop.connect`") from None
            if isinstance(error, InputError) and (error.argument == "texts" or error.argument not in arguments):
                # Messages call a table that is in memory by its argument's name.
                named = (name for name in re.findall(r"`(\w+)`", error.message) if arguments.get(name) is not None)
                error.argument = next(named, error.argument)
            raise
        finally:
            listener.close()
        return json.loads(summary), batches

    def summary(self, operation: str, arguments: Mapping[str, Any]) -> Any:
        return self.run(operation, arguments)[0]

    def close(self) -> None:
        self._kept = None

    @property
    def url(self) -> str | None:
        return self._cluster.get("url") or os.environ.get("CCTOP_COORDINATOR") or None

    def _client(self, device: str | None, workers: int | None) -> _native.Client:
        settings: dict[str, Any] = {"device": device, "workers": workers, "url": self.url}
        if not self.url:
            settings["worker_program"] = worker_program()
        elif device not in (None, "auto"):
            raise InputError("a cluster's workers have their devices already", "leave `device` out", "device")
        else:
            settings |= {"token": os.environ.get("CCTOP_TOKEN"), "tls_ca": os.environ.get("CCTOP_TLS_CA")}
            settings |= {name: value for name, value in self._cluster.items() if value is not None}
            return _native.Client(settings | {"detach": detaching.get()})
        kept = self._kept
        # A call that names no hardware takes the workers that are there.
        if kept is None or any(value not in (None, kept[0][name]) for name, value in settings.items()):
            kept = self._kept = (settings, _native.Client(dict(settings)))
        return kept[1]


def worker_program() -> str:
    return _programs.find(_WORKER) or _WORKER


@atexit.register
def _close_all() -> None:
    for backend in _backends:
        backend.close()


def _leave_to_parent() -> None:
    """A forked child has none of a client's threads, and dropping it would end the parent's workers."""
    for backend in _backends:
        if backend._kept:
            backend._kept[1].abandon()
        backend.close()


os.register_at_fork(after_in_child=_leave_to_parent)
_native.set_program(_native.__file__)
default = Backend()
