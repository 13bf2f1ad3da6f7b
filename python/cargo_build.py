"""Has setuptools take the native module and the programs from one run of cargo.

The distribution `cctop` has the worker, which needs torch. `cctop-client` has none.
"""

import os
import re
import subprocess
from pathlib import Path

from setuptools import Command, Extension
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent.parent
BUILT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"
(VERSION,) = re.findall(r'^version = "(.+)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)


def install(built: str, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "-x", "-o", to, BUILT / built], check=True)


class BuildModule(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        has_worker = self.distribution.get_name() == "cctop"
        features = "--features=cctop-cli/wheel" if has_worker else "--no-default-features"
        command = ["cargo", "build", "--release", "--locked", "--package=cctop-cli", "--package=cctop-python", features]
        subprocess.run(command, cwd=ROOT, check=True)
        (library,) = (file.name for file in BUILT.glob("libcctop_native.*") if file.suffix in (".so", ".dylib"))
        install(library, Path(self.get_ext_fullpath(extension.name)))


class BuildPrograms(Command):  # type: ignore[misc]
    """Stands in for `build_scripts`, which takes only text. It runs after `BuildModule`."""

    def initialize_options(self) -> None:
        self.build_dir = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build", ("build_scripts", "build_dir"))

    def run(self) -> None:
        for name in self.distribution.scripts:
            install(name, Path(str(self.build_dir), name))

    def get_source_files(self) -> list[str]:
        return []
