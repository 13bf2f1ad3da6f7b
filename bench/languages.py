"""Whether a topic holds across two languages: the demo's English tickets, and its Spanish ones.

python bench/languages.py

The answers are about English tickets only. Each row says how many Spanish tickets get the topic that most English
tickets of their label have, in a model that was trained on both.
"""

import tempfile
from collections import Counter
from pathlib import Path

from runner import cctop, read_rows

DEMO = Path(__file__).parent.parent / "demo"
ENGLISH, SPANISH = DEMO / "tickets.csv", DEMO / "tickets-es.csv"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def topics(model: Path, texts: Path) -> list[tuple[str, str]]:
    """Each ticket's label and topic."""
    output = model.with_suffix(f".{texts.name}")
    cctop("predict", model, texts, "--keep", "label", "-o", output)
    return [(row["label"], row["topic_id"]) for row in read_rows(output)]


def show(name: str, model: Path) -> None:
    english, spanish = topics(model, ENGLISH), topics(model, SPANISH)
    main_topic = dict(pair for pair, _ in reversed(Counter(english).most_common()))
    kept = [f"{sum(main_topic[label] == topic for label, topic in rows)} of {len(rows)}" for rows in (english, spanish)]
    print(f"| {name} | {len({topic for _, topic in english + spanish})} | {' | '.join(kept)} |", flush=True)


def main() -> None:
    print("| Encoder | Topics | English | Spanish |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        pairs, default, both, moved = (Path(scratch) / name for name in ("pairs.csv", "default", "both", "moved"))
        cctop("sample-pairs", ENGLISH, "-n", 300, "-o", pairs)
        training = ("train", ENGLISH, SPANISH, "--pairs", pairs, "--frozen")
        cctop(*training, "-o", default)
        show("The default, which is English", default)
        cctop(*training, "--encoder", MULTILINGUAL, "-o", both)
        show("Multilingual", both)
        cctop("train", ENGLISH, "--pairs", pairs, "--frozen", "-o", default, "--force")
        cctop("update", default, SPANISH, "--encoder", MULTILINGUAL, "-o", moved)
        show("An English model, moved to it by `update --encoder`", moved)


if __name__ == "__main__":
    main()
