"""The fixtures that test files share, and the settings that let the files run side by side."""

import fcntl
import functools
import importlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import pytest
from answering import Program, Start
from cluster import Cluster, Minio, free_port, server_program
from playwright.sync_api import Browser, Page, sync_playwright
from support import TICKETS, Cctop, random_encoder, read_rows, write_rows

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# These files start first, so that no long one is left to run alone at the end.
LONGEST_FILES = ["test_faults", "test_page", "test_store"]

Once = Callable[[str, Callable[[Path], object]], Path]


def pytest_configure() -> None:
    # An OpenMP thread that spins while it waits takes its core from the other tests.
    os.environ["OMP_WAIT_POLICY"] = "passive"
    # A test that names no store of its own must not reach the developer's account, or look for one.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    nowhere = {"AWS_ENDPOINT": f"http://127.0.0.1:{free_port()}", "AWS_ALLOW_HTTP": "true"}
    os.environ.update(nowhere, AWS_ACCESS_KEY_ID="unused", AWS_SECRET_ACCESS_KEY="unused")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    ranks = {name: rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture
def cctop(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Cctop:
    """The binary, with an empty folder to work in and an empty cache."""
    monkeypatch.chdir(tmp_path)
    return Cctop(tmp_path / "cache")


@pytest.fixture
def package(cctop: Cctop, monkeypatch: pytest.MonkeyPatch) -> Iterator[ModuleType]:
    """The Python package, with an empty cache of its own."""
    module = importlib.import_module("cctop")
    monkeypatch.setenv("CCTOP_CACHE", str(cctop.cache.with_name("package-cache")))
    yield module
    module.close()


@pytest.fixture(scope="session")
def once(tmp_path_factory: pytest.TempPathFactory) -> Once:
    """Fills a named folder once for the whole run. Other pytest-xdist processes wait for it, and then share it."""
    own = tmp_path_factory.getbasetemp()
    root = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def once(name: str, fill: Callable[[Path], object]) -> Path:
        folder, done = root / name, root / f"{name}.done"
        with open(root / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                folder.mkdir(exist_ok=True)
                fill(folder)
                done.touch()
        return folder

    return once


@pytest.fixture(scope="session")
def tiny(once: Once) -> Path:
    return once("tiny", random_encoder)


@pytest.fixture(scope="session")
def pairs(once: Once) -> Path:
    sample = ("sample-pairs", TICKETS, "--label-column", "label", "-n", 300)
    return once("pairs", lambda folder: Cctop(folder / "cache")(*sample, "-o", folder / "pairs.csv")) / "pairs.csv"


def trained(once: Once, name: str, pairs: Path, *flags: object) -> Path:
    train = ("train", TICKETS, "--pairs", pairs, *flags)
    return once(name, lambda folder: Cctop(folder / "cache")(*train, "-o", folder / "model")) / "model"


@pytest.fixture(scope="session")
def tuned_model(once: Once, pairs: Path) -> Path:
    return trained(once, "tuned", pairs)


@pytest.fixture(scope="session")
def frozen_model(once: Once, pairs: Path) -> Path:
    return trained(once, "frozen", pairs, "--frozen")


@pytest.fixture(scope="session")
def tiny_model(once: Once, pairs: Path, tiny: Path) -> Path:
    """Five topics on the tiny encoder, for tests that need any model at all."""
    return trained(once, "tiny-model", pairs, "--encoder", tiny, "--frozen", "--num-topics", 5)


@pytest.fixture
def merged(cctop: Cctop, once: Once) -> str:
    """A copy of a model of the tickets but for every third, in which `returns` hides inside `billing`."""

    def train(folder: Path) -> None:
        rows = [row | {"label": row["label"].replace("returns", "billing")} for row in read_rows(TICKETS)]
        texts = write_rows(f"{folder}/train.csv", [row for number, row in enumerate(rows) if number % 3])
        Cctop(folder / "cache")("train", texts, "--label-column", "label", "--frozen", "-o", folder / "model")

    shutil.copytree(once("merged", train) / "model", "model")
    return "model"


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    """Each test process has its own, since tests freeze and kill it."""
    if not server_program("minio"):
        pytest.skip("MinIO is not installed; run `make servers`")
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.server.kill()


@pytest.fixture
def cluster(cctop: Cctop, tmp_path: Path, minio: Minio) -> Iterator[Cluster]:
    """An empty store, with no coordinator or worker yet."""
    with Cluster(tmp_path, minio) as started:
        yield started


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker("firefox"):
        metafunc.parametrize("browser", ["chromium", "firefox"], indirect=True)


@pytest.fixture(scope="module")
def launch() -> Iterator[Callable[[str], Browser]]:
    """Starts each browser once for a module."""

    @functools.cache
    def launch(name: str) -> Browser:
        if not (path := shutil.which(f"{name}-esr") or shutil.which(name)):
            pytest.skip(f"needs {name} on PATH")
        if name == "firefox":
            # This channel drives a stock Firefox over WebDriver BiDi, where `emulate_media` does nothing.
            return playwright.firefox.launch(executable_path=path, channel="moz-firefox")
        return playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS, chromium_sandbox=os.geteuid() != 0)

    with sync_playwright() as playwright:
        yield launch


@pytest.fixture
def browser(request: pytest.FixtureRequest, launch: Callable[[str], Browser]) -> Browser:
    """Chromium, and then Firefox for a test that is marked `firefox`."""
    return launch(getattr(request, "param", "chromium"))


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Fails the test if a script throws, or the page's own policy blocks anything."""
    context, faults = browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: re.search("Content.Security.Policy", line.text) and faults.append(line.text))
    yield page
    context.close()
    assert not faults


@pytest.fixture
def start(cctop: Cctop, tiny: Path) -> Iterator[Start]:
    started: list[subprocess.Popen[str]] = []

    def start(
        *flags: object,
        texts: object = TICKETS,
        pairs: str = "pairs.csv",
        encoder: object = tiny,
        questions: str | None = "pairs",
    ) -> Program:
        listen = [] if "--listen" in flags else ["--listen", "127.0.0.1:0"]
        chosen = ["--encoder", encoder] if encoder else []
        chosen += ["--questions", questions] if questions else []
        started.append(cctop.start("ask", texts, "--pairs", pairs, *listen, *chosen, *flags))
        return Program(started[-1])

    yield start
    for process in started:
        process.kill()
        process.wait()
