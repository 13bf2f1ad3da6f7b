"""Compare `cctop serve` under 32 clients with `cctop predict`, and watch its memory. Needs Linux and wrk.

    python bench/serve.py MODEL TEXTS [--seconds 20] [--requests 100000]

`predict`'s rate leaves out its start: it is the extra texts of a long run over the extra time, from empty caches.
Every text ends in the number of its round, so that none is answered from memory.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner import BINARY, cctop, read_rows, write_rows

CLIENTS = 32
SHARD_TEXTS = 1024
# Makes wrk send the lines of a file in turn, as bodies, with each round's number in place of ROUND.
SCRIPT = """
local bodies, sent, first_round = {}, 0, 0
function init(args)
  for body in io.lines(args[1]) do bodies[#bodies + 1] = body end
  first_round = tonumber(args[2])
end
function request()
  local body = bodies[sent % #bodies + 1]:gsub("ROUND", first_round + math.floor(sent / #bodies))
  sent = sent + 1
  return wrk.format("POST", "/predict", nil, body)
end
"""


def predict_seconds(model: Path, texts: list[str], work: Path) -> float:
    rows = [{"id": str(number), "text": text.replace("ROUND", "0")} for number, text in enumerate(texts)]
    file = write_rows(work / "texts.csv", rows)
    os.environ["CCTOP_CACHE"] = tempfile.mkdtemp(dir=work)
    started = time.perf_counter()
    cctop("predict", model, file, "--text-column", "text", "--id-column", "id")
    return time.perf_counter() - started


class Server:
    def __init__(self, pid: int, url: str, work: Path) -> None:
        self.pid, self.url, self.work = pid, url, work
        self.round = 0

    def metric(self, name: str) -> float:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/metrics") as reply:
            lines = reply.read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"cctop_{name}"))

    def megabytes(self) -> float:
        return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1000

    def load(self, texts: list[str], size: int, clients: int, seconds: int) -> str:
        """Returns wrk's report."""
        script, bodies = self.work / "script.lua", self.work / "bodies.jsonl"
        script.write_text(SCRIPT)
        starts = range(0, len(texts) - size + 1, size)
        bodies.write_text("".join(json.dumps({"texts": texts[start : start + size]}) + "\n" for start in starts))
        flags = ["-t1", f"-c{clients}", f"-d{seconds}s", "--timeout=60s", "--latency", f"-s{script}"]
        report = subprocess.check_output(["wrk", *flags, self.url, "--", str(bodies), str(self.round)], text=True)
        answered = int(re.findall(r"(\d+) requests in", report)[0])
        self.round += (answered + clients + 1) // len(starts) + 1
        if "Non-2xx" in report or "Socket errors" in report:
            raise SystemExit(report)
        return report


@contextmanager
def serving(model: Path, work: Path) -> Iterator[Server]:
    command = [BINARY, "serve", str(model), "--listen", "127.0.0.1:0", "--token", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Server(process.pid, process.stdout.readline().strip(), work)
        finally:
            process.terminate()


def compare(server: Server, texts: list[str], predict_rate: float, seconds: int) -> None:
    print("| Clients | Texts in a request | Texts a second | Of `predict` | Mean batch | Latency: median, 99% |")
    for clients, size in [(1, 1), (CLIENTS, 1), (CLIENTS, 8), (CLIENTS, 32)]:
        before = [server.metric(f"batch_texts_{part}") for part in ("sum", "count")]
        report = server.load(texts, size, clients, seconds)
        batch = (server.metric("batch_texts_sum") - before[0]) / (server.metric("batch_texts_count") - before[1])
        rate = size * float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])
        latencies = ", ".join(re.findall(r"^\s+(?:50|99)%\s+(\S+)", report, re.MULTILINE))
        print(
            f"| {clients} | {size} | {rate:.0f} | {rate / predict_rate:.0%} | {batch:.1f} | {latencies} |", flush=True
        )


def watch_memory(server: Server, texts: list[str], requests: int) -> None:
    for fifth in range(6):
        while server.metric("requests_total") < requests * fifth / 5:
            server.load(texts, 1, CLIENTS, 3)
        print(f"{server.megabytes():.0f} MB after {server.metric('requests_total'):.0f} requests", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("texts", type=Path, help="a CSV file with a `text` column of more than 2,048 rows")
    parser.add_argument("--seconds", type=int, default=20, help="for each kind of load; 0 skips them")
    parser.add_argument("--requests", type=int, default=100_000, help="to watch memory over; 0 skips that")
    args = parser.parse_args()
    # Shuffled, so that the part which a timed load gets through is like the whole.
    texts = sorted(
        ({row["text"] + " ROUND" for row in read_rows(args.texts)}), key=lambda text: zlib.crc32(text.encode())
    )
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if args.seconds:
            # The first run only brings the model and libtorch into memory.
            runs = (texts[:1], texts[:SHARD_TEXTS], texts)
            _, short, whole = (predict_seconds(args.model, part, work) for part in runs)
            rate = (len(texts) - SHARD_TEXTS) / (whole - short)
            print(f"predict: {rate:.0f} texts a second, or {len(texts) / whole:.0f} with its start", flush=True)
            with serving(args.model, work) as server:
                compare(server, texts, rate, args.seconds)
        if args.requests:
            with serving(args.model, work) as server:
                watch_memory(server, texts, args.requests)


if __name__ == "__main__":
    main()
