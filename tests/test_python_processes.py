"""The Python package beside torch, threads, signals, forks, a cluster and a notebook."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest
from cluster import Cluster
from playwright.sync_api import Page, expect
from support import ROOT, TICKETS, Cctop, children_of, read_rows, wait_for

FRAME = pd.read_csv(TICKETS)
ENDLESS = {"recipe": "cc-top", "epochs": 1e6}


def python(cctop: Cctop, script: str, *args: object) -> subprocess.Popen[str]:
    command = [sys.executable, "-c", script, *map(str, args)]
    return subprocess.Popen(command, env=cctop.environment, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_no_libtorch_is_loaded_and_a_fork_leaves_the_workers_alone(cctop: Cctop, tiny_model: Path) -> None:
    script = """if True:
        import glob, multiprocessing, sys, cctop
        model = cctop.load(sys.argv[1]).rename(0, "Edited")
        def topic(text): return model.predict([text])["topic_id"][0]
        def workers(): return [open(file).read() for file in glob.glob("/proc/self/task/*/children")]
        first, before = topic("invoice"), "".join(workers())
        assert "libtorch" not in open("/proc/self/maps").read() and "torch" not in sys.modules
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map(topic, ["invoice"]) == [first]
        import torch
        assert torch.ones(2).sum() == 2 and topic("invoice") == first and "".join(workers()) == before != ""
    """
    assert python(cctop, script, tiny_model).wait() == 0


def test_ctrl_c_leaves_no_worker_and_the_next_call_works(cctop: Cctop, tiny: Path, pairs: Path) -> None:
    script = f"""if True:
        import sys, cctop
        try:
            cctop.train(*sys.argv[1:3], encoder=sys.argv[3], output="model", **{ENDLESS})
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        input()
        print(len(cctop.embed(["a"], encoder=sys.argv[3])))
    """
    with python(cctop, script, TICKETS, pairs, tiny) as process:
        try:
            wait_for(lambda: children_of(process.pid) and list(cctop.cache.glob("store/v1/blobs/*")))
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "interrupted\n"
            assert not children_of(process.pid) and os.listdir() == ["cache"]
            assert process.communicate("\n")[0] == "1\n"
        finally:
            process.kill()


def test_a_cluster_runs_the_same_calls(package: ModuleType, cluster: Cluster, tiny: Path, pairs: Path) -> None:
    cluster.coordinator()
    url = f"http://127.0.0.1:{cluster.port}"
    with pytest.raises(package.InputError):
        package.connect(url, token="0" * 32)
    client = package.connect(url, token=cluster.token)
    training = client.start(client.train, FRAME, pairs, encoder=tiny, frozen=True)
    endless = client.start(client.train, FRAME, pairs, encoder=tiny, **ENDLESS)
    assert client.jobs()["id"].tolist() == [training.id, endless.id]
    # No worker has joined, so the other thread waits in native code while this one runs.
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(endless.wait)
        wait_for(lambda: waiting.running() and endless.status()["state"] == "queued")
        client.job(endless.id[:12]).cancel()
        assert isinstance(waiting.exception(), package.Cancelled)

    cluster.workers(1)
    model = training.result()
    expected = package.train(FRAME, pairs, encoder=tiny, frozen=True).predict(FRAME)["topic_id"]
    assert client.start(model.predict, FRAME).result()["topic_id"].equals(expected)
    assert set(client.jobs()["kind"]) == {"train", "predict"} and training.log()


def test_the_notebook_runs_and_its_page_and_report_work_in_a_frame(cctop: Cctop, page: Page, tmp_path: Path) -> None:
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "demo/quickstart.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    Path("tickets.csv").write_bytes(TICKETS.read_bytes())
    client, frames = NotebookClient(notebook, timeout=300), []
    # The kernel's loop cannot share a thread with the browser's.
    with ThreadPoolExecutor(1) as thread:
        kernel = client.setup_kernel(env=cctop.environment | {"JUPYTER_RUNTIME_DIR": str(tmp_path)})
        thread.submit(kernel.__enter__).result()
        try:
            for number, cell in enumerate(notebook.cells):
                outputs = thread.submit(client.execute_cell, cell, number).result().get("outputs", [])
                for html in (
                    html for one in outputs if "<iframe" in (html := one.get("data", {}).get("text/html", ""))
                ):
                    Path("cell.html").write_text(html)
                    page.goto(Path("cell.html").absolute().as_uri())
                    frames.append(title := page.locator("iframe").get_attribute("title"))
                    inner = page.frame_locator("iframe")
                    if title == "Questions":
                        inner.get_by_role("button", name="Skip").click()
                        wait_for(lambda: read_rows("answers.csv"))
                    else:
                        inner.locator("#total").click()
                        expect(inner.locator("#total")).to_contain_text("100")
        finally:
            thread.submit(kernel.__exit__, None, None, None).result()
    assert frames == ["Questions", "Report"]
