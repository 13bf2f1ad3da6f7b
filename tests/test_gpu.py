from pathlib import Path

import pytest
import torch
from gpu_check import check


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU: the CUDA code was not run")
def test_the_gpu_agrees_with_the_cpu(tmp_path: Path) -> None:
    check(tmp_path, "cuda")
