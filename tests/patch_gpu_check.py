"""Batched k-means on a GPU, against the CPU's. It needs only the two binaries and torch."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from support import Cctop


def check_patches(folder: Path, device: str) -> None:
    # The shape of DIGITS.
    random = np.random.default_rng(0)
    labels = random.integers(10, size=1797)
    np.save(folder / "rows.npy", random.normal(0, 0.45, (10, 64))[labels] + random.normal(size=(1797, 64)))
    np.save(folder / "labels.npy", labels)

    def search(*flags: object) -> dict[str, Any]:
        # Results are reused whatever device made them, so each search has a cache of its own.
        cctop = Cctop(Path(tempfile.mkdtemp(dir=folder)), LD_LIBRARY_PATH=str(Path(torch.__file__).parent / "lib"))
        table = (folder / "rows.npy", "--labels", folder / "labels.npy", "--num-clusters", 10)
        return cctop.json("patch", *table, *flags, "-o", folder / "patches.npy", "--force")

    expected, found = (search("--budget", 256, "--device", each) for each in ("cpu", device))
    assert abs(found["unseen"]["before"] - expected["unseen"]["before"]) < 0.005
    assert abs(found["unseen"]["after"] - expected["unseen"]["after"]) < 0.05

    budget, start = 16_384 if device != "cpu" else 1024, time.perf_counter()
    tuned = search("--method", "racos", "--budget", budget, "--round", 1024, "--device", device)["tuned"]
    print(f"RACOS: {budget / (time.perf_counter() - start):.0f} candidates a second, with as many control runs")
    assert tuned["after"] >= tuned["before"]
