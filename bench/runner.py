"""What the benchmarks share: the binary under test, and plain CSV files."""

import csv
import gzip
import os
import subprocess
import sys
from pathlib import Path

BINARY = os.environ.get("CCTOP", str(Path(__file__).parent.parent / "target/release/cctop"))

Row = dict[str, str]


def cctop(*args: object) -> str:
    """The command's output. Its messages are shown only if it fails."""
    done = subprocess.run([BINARY, *map(str, args)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"cctop {' '.join(map(str, args))}\n{done.stderr}")
    return done.stdout


def read_rows(path: Path) -> list[Row]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, rows: list[Row]) -> Path:
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys(), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path
