"""Finds the programs that were installed with this package, and runs the commands that are processes of their own."""

import functools
import os
import shutil
import subprocess
import sysconfig
from importlib import metadata
from typing import Any

from ._errors import Error
from ._options import Path


@functools.cache
def find(name: str) -> str | None:
    """Prefers the package's own to one on PATH, which may be of another release."""
    for distribution in [*metadata.distributions(name="cctop"), *metadata.distributions(name="cctop-client")]:
        for file in distribution.files or []:
            if file.name == name and os.path.isfile(path := os.path.normpath(str(file.locate()))):
                return path
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def serve(model: Path, **flags: Any) -> subprocess.Popen[bytes]:
    """Starts `cctop serve`, and returns its process. The keywords are its flags."""
    return _start("serve", flags, model)


def coordinator(**flags: Any) -> subprocess.Popen[bytes]:
    """Starts `cctop coordinator`, and returns its process. The keywords are its flags."""
    return _start("coordinator", flags)


def worker(**flags: Any) -> subprocess.Popen[bytes]:
    """Starts `cctop worker`, and returns its process. The keywords are its flags."""
    return _start("worker", flags)


def submit(job: Path, **flags: Any) -> None:
    """Runs the job that a file describes, as `cctop submit` does. The keywords are its flags."""
    with _start("submit", flags, job) as process:
        if code := process.wait():
            raise Error(f"the job ended with the exit code {code}; its message is on standard error")


def _start(command: str, flags: dict[str, Any], *paths: Path) -> subprocess.Popen[bytes]:
    if not (program := find("cctop")):
        raise Error("the `cctop` command is not installed")
    # Other users can see a command line.
    secret = {"CCTOP_TOKEN": token} if (token := flags.pop("token", None)) else {}
    words = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in flags.items()
        if value is not None and value is not False
    ]
    return subprocess.Popen([program, command, *words, "--", *paths], env=os.environ | secret)
