"""What install_check.sh runs with an installed cctop. The argument is a Python that has only cctop-client."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import torch

import cctop

CLIENT = """
import importlib.util, sys, cctop
assert not importlib.util.find_spec("torch")
print(cctop.connect(sys.argv[1]).load("model").predict(["I was charged twice"])["topic_name"][0])
"""


def main() -> None:
    assert torch.ones(2).sum() == 2
    assert {"py.typed", "_native.pyi"} <= {file.name for file in Path(cctop.__file__).parent.iterdir()}
    tickets = pd.read_csv("tickets.csv")
    classifier = cctop.TopicClassifier().fit(tickets["text"][:50], tickets["label"][:50])
    assert classifier.score(tickets["text"][50:], tickets["label"][50:]) > 0.8
    classifier.model_.save("model")

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    listen = f"127.0.0.1:{address[1]}"
    os.environ["CCTOP_TOKEN"] = secrets.token_hex(16)
    processes = [cctop.coordinator(store="store", listen=listen)]
    try:
        while processes[0].poll() is None:
            with suppress(OSError), socket.create_connection(address):
                break
            time.sleep(0.1)
        processes.append(cctop.worker(coordinator=f"http://{listen}", device="cpu"))
        said = subprocess.check_output([sys.argv[1], "-c", CLIENT, f"http://{listen}"], text=True, timeout=120)
        assert said == "billing\n"
    finally:
        for process in processes:
            process.kill()


if __name__ == "__main__":
    main()
