"""The binary under test, and small inputs for it. Needs only torch, so that it also serves a bare GPU machine."""

import csv
import io
import json
import os
import re
import struct
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import torch

ROOT = Path(__file__).parent.parent
BINARY = os.environ.get("CCTOP", str(ROOT / "target/release/cctop"))
TICKETS = ROOT / "demo/tickets.csv"
# A model that the first release wrote, with texts and the predictions that it gave for them.
STORED = ROOT / "tests/stored/v2"
# Public data sets, which a checkout may have beside it.
DATA = ROOT.parent / "shared/data"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MARKERS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        if found := condition():
            return found
        time.sleep(0.02)
    raise TimeoutError


def children_of(parent: int) -> list[int]:
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text():
                children.append(int(status.parent.name))
    return sorted(children)


class Cctop:
    def __init__(self, cache: Path, **variables: str) -> None:
        self.cache = cache
        self.environment = os.environ | {"CCTOP_CACHE": str(cache)} | variables

    def start(self, *args: object) -> subprocess.Popen[str]:
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([BINARY, *map(str, args)], env=self.environment, text=True, **pipes)

    def __call__(self, *args: object, code: int = 0) -> subprocess.CompletedProcess[str]:
        command = [BINARY, *map(str, args)]
        done = subprocess.run(command, env=self.environment, text=True, capture_output=True, timeout=600)
        assert done.returncode == code, done.stderr
        return done

    def json(self, *args: object) -> dict[str, Any]:
        return dict(json.loads(self(*args, "--json").stdout))

    def committed(self, kind: str) -> list[Path]:
        """The records of finished tasks in the store."""
        records = (self.cache / "store/v1/outputs" / kind).glob("*")
        # A record is written as NAME#1, and then linked to its name.
        return sorted(record for record in records if "#" not in record.name)

    def losses(self) -> list[list[float]]:
        """Of each training stage in the store, shortest first."""
        blobs = [json.loads(record.read_text())["files"]["losses"] for record in self.committed("train")]
        return sorted((json.loads((self.cache / "store/v1/blobs" / blob).read_text()) for blob in blobs), key=len)


def read_rows(path: Path | str) -> list[dict[str, str]]:
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def predicted(cctop: Cctop, model: object, texts: object, *flags: object) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(cctop("predict", model, texts, *flags).stdout)))


def write_rows(path: str, rows: Iterable[dict[str, Any]]) -> str:
    rows = list(rows)
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return path


def ticket_texts() -> list[str]:
    return [row["text"] for row in read_rows(TICKETS)]


def files_of(folder: Path | str) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def load_tensors(path: Path) -> dict[str, torch.Tensor]:
    """A float32 safetensors file."""
    data = bytearray(path.read_bytes())
    body = 8 + struct.unpack("<Q", data[:8])[0]
    entries = {name: entry for name, entry in json.loads(data[8:body]).items() if name != "__metadata__"}
    parts = {name: data[body + e["data_offsets"][0] : body + e["data_offsets"][1]] for name, e in entries.items()}
    return {name: torch.frombuffer(parts[name], dtype=torch.float32).view(e["shape"]) for name, e in entries.items()}


def save_tensors(tensors: dict[str, torch.Tensor], path: Path) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    body = bytearray()
    for name, tensor in tensors.items():
        offsets = [len(body), len(body) + 4 * tensor.numel()]
        header[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": offsets}
        body += tensor.numpy().tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def write_tokenizer(folder: Path) -> int:
    """Whole words of the tickets, and a few that they never use. Returns how many there are."""
    words = sorted({word for text in ticket_texts() for word in re.findall(r"\w+|\S", text.lower())})
    vocabulary = {word: number for number, word in enumerate([*MARKERS, *words, "zebra", "zenith"])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": vocabulary[word], "content": word, "special": True} | flags for word in MARKERS],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return len(vocabulary)


def random_encoder(folder: Path, width: int = 32, layers: int = 2, heads: int = 2) -> Path:
    """A BERT in which no weight is 0 or 1, so that leaving one out shows."""
    words = write_tokenizer(folder)
    config = {"model_type": "bert", "hidden_size": width, "intermediate_size": 4 * width, "vocab_size": words}
    config |= {"num_hidden_layers": layers, "num_attention_heads": heads, "max_position_embeddings": 128}
    (folder / "config.json").write_text(json.dumps(config | {"pad_token_id": 1}))

    tables = {"word": words, "position": 128, "token_type": 2}
    modules = {"embeddings.LayerNorm": [width], "pooler.dense": [width, width]}
    square = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
    layer = dict.fromkeys(square, [width, width]) | {"attention.output.LayerNorm": [width], "output.LayerNorm": [width]}
    layer |= {"intermediate.dense": [4 * width, width], "output.dense": [width, 4 * width]}
    modules |= {f"encoder.layer.{number}.{name}": shape for number in range(layers) for name, shape in layer.items()}

    generator = torch.Generator().manual_seed(0)
    shapes = {f"embeddings.{name}_embeddings.weight": [rows, width] for name, rows in tables.items()}
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {name: torch.randn(shape, generator=generator) * 0.8 * width**-0.5 for name, shape in shapes.items()}
    for name, tensor in tensors.items():
        # Loud words and quiet constants, so that the first token's vector depends on the text.
        tensor *= 4 if "word" in name else 2 if "value.weight" in name else 0.3 if "bias" in name else 1
        tensor += name.endswith("LayerNorm.weight")
    save_tensors(tensors, folder / "model.safetensors")
    return folder
