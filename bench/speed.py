"""Time cctop beside its peers, in turns, on the GPU if there is one and otherwise on the CPU.

    python bench/speed.py DATA [steps encode predict learn scale] [--rounds 3] [--encoder NAME|DIR] [--study DIR]

DATA is as for bench/accuracy.py.

  steps    a training step, against the ways of bench/peers.py and against the limit of the matrix work
  encode   CPU: `cctop embed` from file to file, against the ways of bench/onnx_peer.py on a loaded model
  predict  `cctop predict` from file to file, against sentence-transformers' `encode` alone
  learn    CPU: TREC from 20,000 random pairs, against the `staged` prototype in the folder --study
           GPU: DBpedia from 20,000 random pairs, against 15,800 steps of the `paper` peer
  scale    `cctop --help`, and prediction on ten times as many texts
"""

import argparse
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import median

import numpy as np
import onnx_peer
import torch
from peers import DEVICE, MAX_TOKENS, product_flops, seconds, trainer
from runner import cctop, read_rows, write_rows
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig

ON_GPU = DEVICE == "cuda"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PAPER_STEPS = 15_800


def step_seconds(*command: object) -> float:
    return float(json.loads(cctop(*command))["step_ms"]) / 1e3


@dataclass
class Bench:
    data: Path
    work: Path
    rounds: int
    encoder: str
    precision: str
    study: Path | None

    def texts(self, name: str) -> list[str]:
        return [row["text"] for row in read_rows(self.data / name / "train.csv.gz")]

    def text_file(self, name: str, count: int) -> Path:
        """Texts that come round again are numbered, so that no cache can answer for them."""
        texts = self.texts(name)
        laps = (f"{text} {lap or ''}".strip() for lap in itertools.count() for text in texts)
        return write_rows(self.work / "texts.csv", [{"text": text} for text in itertools.islice(laps, count)])

    def cold(self, *args: object) -> float:
        """The seconds for a whole command, with nothing left of an earlier one."""
        shutil.rmtree(self.work / "cache", ignore_errors=True)
        for output in ("topics.csv", "vectors.npy"):
            (self.work / output).unlink(missing_ok=True)
        return seconds(lambda: cctop(*args))

    @cached_property
    def model(self) -> Path:
        few = self.text_file("banking77", 1000)
        self.cold("train", few, "--frozen", "--encoder", self.encoder, "--num-topics", 77, "-o", self.work / "model")
        return self.work / "model"

    def steps(self) -> None:
        config = AutoConfig.from_pretrained(self.encoder)
        weights = (
            config.num_hidden_layers * config.hidden_size * 2 * (2 * config.hidden_size + config.intermediate_size)
        )
        ways, steps = (("paper", "tuned", "compiled", "packed"), 40) if ON_GPU else (("tuned",), 8)
        for name, pairs in (("banking77", 64 if ON_GPU else 32), ("dbpedia", 256 if ON_GPU else 32)):
            flags = ("--encoder", self.encoder, "--batch", pairs, "--max-tokens", MAX_TOKENS, "--steps", steps)
            command = ("bench", self.data / name / "train.csv.gz", *flags, "--json", "--precision")
            first = json.loads(cctop(*command, self.precision))
            narrow = first["precision"] == "bfloat16"
            shared = "bfloat16" if narrow else "float32"
            rivals: dict[str, Callable[[], float]] = {
                way: trainer(way, self.encoder, self.texts(name), pairs, steps, narrow) for way in ways
            }
            rivals["cctop"] = partial(step_seconds, *command, shared)
            if first["precision"] == "int16":
                # PyTorch cannot train in it, so it stands beside the comparison.
                rivals["in int16"] = partial(step_seconds, *command, "int16")
            rivals["limit"] = partial(
                lambda work, narrow: work / product_flops(narrow), 6 * weights * first["tokens_per_step"], narrow
            )
            times = self.in_turns(rivals)
            print(f"A step of {pairs} pairs of {name}, {first['tokens_per_step']:.0f} tokens, {shared}")
            for rival, time in times.items():
                print(f"  {rival:9}{1e3 * time:9.1f} ms  {time / times['cctop']:.2f} of cctop's")

    def encode(self) -> None:
        if ON_GPU or self.encoder != MINILM:
            return
        peers = {way: onnx_peer.encoder(way) for way in onnx_peer.WAYS}
        for name in ("banking77", "cfpb_product"):
            texts, output = self.texts(name), self.work / "vectors.npy"
            file = self.text_file(name, len(texts))
            vectors: dict[str, np.ndarray] = {}

            def theirs(way: str, texts: list[str] = texts, vectors: dict[str, np.ndarray] = vectors) -> float:
                peers[way](texts[:64])
                return seconds(lambda: vectors.update({way: peers[way](texts)}))

            self.cold("embed", file, "-o", output, "--precision", "float32")
            exact = np.load(output)
            rivals: dict[str, Callable[[], float]] = {way: partial(theirs, way) for way in peers}
            times = self.in_turns(rivals | {"cctop": partial(self.cold, "embed", file, "-o", output)})
            vectors["cctop"] = np.load(output)
            print(f"Encoding {len(texts)} texts of {name}")
            for rival, time in times.items():
                cosines = (vectors[rival] * exact).sum(1)
                print(
                    f"  {rival:20}{len(texts) / time:6.0f} texts/s  {time / times['cctop']:.2f} of cctop's time", end=""
                )
                print(f"  cosine to float32 {cosines.mean():.4f}, least {cosines.min():.4f}")
            print(f"  the same topic as in float32: {self.agreement(name):.2%}")

    def agreement(self, name: str) -> float:
        """On the test split, with a frozen model from the training labels."""
        train, test, model = self.data / name / "train.csv.gz", self.data / name / "test.csv.gz", self.work / name
        cctop("train", train, "--label-column", "label", "--frozen", "-o", model)
        topics = []
        for precision in ("auto", "float32"):
            cctop("predict", model, test, "--precision", precision, "-o", self.work / "topics.csv", "--force")
            topics.append(np.array([row["topic_id"] for row in read_rows(self.work / "topics.csv")]))
        return float((topics[0] == topics[1]).mean())

    def predict(self) -> None:
        peer = SentenceTransformer(str(self.model), device=DEVICE).to(torch.bfloat16 if ON_GPU else torch.float32)
        for name, count in [("banking77", 1_000_000)] if ON_GPU else [("banking77", 10_000), ("dbpedia", 10_000)]:
            file = self.text_file(name, count)
            texts = [row["text"] for row in read_rows(file)]
            encode = partial(peer.encode, batch_size=1024 if ON_GPU else 32)
            encode(texts[:1000])
            ours = partial(self.cold, "predict", self.model, file, "-o", self.work / "topics.csv")
            times = self.in_turns({"cctop": ours, "peer": partial(seconds, partial(encode, texts))})
            print(f"Predicting {count} texts of {name}: cctop {times['cctop']:.1f} s,", end=" ")
            print(f"`encode` {times['peer']:.1f} s, {times['peer'] / times['cctop']:.2f} times as long")

    def learn(self) -> None:
        name = "dbpedia" if ON_GPU else "trec"
        texts, pairs, model = self.data / name / "train.csv.gz", self.work / "pairs.csv", self.work / "tuned"
        cctop("sample-pairs", texts, "--label-column", "label", "-n", 20_000, "-o", pairs)
        flags = ("--encoder", self.encoder, "--precision", self.precision)
        own = self.cold("train", texts, "--pairs", pairs, *flags, "-o", model)
        scores = cctop("eval", model, texts.with_name("test.csv.gz"), "--label-column", "label", "--json")
        print(f"Learning {name}: cctop {own:.0f} s, ACC {json.loads(scores)['acc']:.3f}")
        if ON_GPU:
            theirs = PAPER_STEPS * trainer("paper", self.encoder, self.texts(name), 256, 20, narrow=True)()
            print(f"  the paper's steps {theirs:.0f} s; cctop takes {own / theirs:.1%}")
        elif self.study:
            environment = os.environ | {"MODELS": str(self.work / "models"), "DATA": str(self.data), "DROPOUT": "0"}
            run = partial(subprocess.check_output, env=environment, text=True)
            run([sys.executable, "-B", self.study / "prepare.py"])
            said = run([sys.executable, "-B", self.study / "recipes.py", 'staged("trec", "mini", shape=.5, settle=.5)'])
            print(f"  {said.strip()}; cctop takes {own / float(re.findall(r'([0-9]+)s$', said)[0]):.0%}")

    def scale(self) -> None:
        print(f"`cctop --help`: {1e3 * median(seconds(lambda: cctop('--help')) for _ in range(50)):.1f} ms")
        for count in (100_000, 1_000_000) if ON_GPU else (10_000, 100_000):
            command = ("predict", self.model, self.text_file("banking77", count), "-o", self.work / f"{count}.csv")
            shutil.rmtree(self.work / "cache", ignore_errors=True)
            script = [sys.executable, str(Path(__file__).with_name("memory.py")), *map(str, command)]
            said = subprocess.run(script, capture_output=True, text=True, check=True).stderr
            print(f"Predicting {count} texts: {said.splitlines()[-1]}")

    def in_turns(self, rivals: dict[str, Callable[[], float]]) -> dict[str, float]:
        """Each rival's median."""
        rounds = [{name: rival() for name, rival in rivals.items()} for _ in range(self.rounds)]
        return {name: median(times[name] for times in rounds) for name in rivals}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["steps", "encode", "predict", "learn", "scale"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--encoder", default="google-bert/bert-base-uncased" if ON_GPU else MINILM)
    parser.add_argument("--precision", default="fast", help="for training; the peers of a step follow it")
    parser.add_argument("--study", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(args.data.resolve(), Path(work), args.rounds, args.encoder, args.precision, args.study)
        os.environ["CCTOP_CACHE"] = f"{work}/cache"
        for part in args.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
