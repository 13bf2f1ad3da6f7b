import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from cluster import Cluster, Minio, server_program
from playwright.sync_api import Browser, Page, sync_playwright
from support import TICKETS, Cctop, random_encoder

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def cctop(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Cctop:
    """The binary, with an empty folder to work in and an empty cache."""
    monkeypatch.chdir(tmp_path)
    return Cctop(tmp_path / "cache")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return random_encoder(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def pairs(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("pairs")
    Cctop(folder / "cache")("sample-pairs", TICKETS, "--label-column", "label", "-n", 300, "-o", folder / "pairs.csv")
    return folder / "pairs.csv"


def trained(folder: Path, pairs: Path, *flags: str) -> Path:
    Cctop(folder / "cache")("train", TICKETS, "--pairs", pairs, "-o", folder / "model", *flags)
    return folder / "model"


@pytest.fixture(scope="session")
def tuned_model(tmp_path_factory: pytest.TempPathFactory, pairs: Path) -> Path:
    return trained(tmp_path_factory.mktemp("tuned"), pairs)


@pytest.fixture(scope="session")
def frozen_model(tmp_path_factory: pytest.TempPathFactory, pairs: Path) -> Path:
    return trained(tmp_path_factory.mktemp("frozen"), pairs, "--frozen")


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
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


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Fails the test if a script throws, or the page's own policy blocks anything."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    page.close()
    assert not faults
