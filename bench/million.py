"""Write a million distinct labelled texts for bench/memory.py: each is two texts of one label, and its number.

python bench/million.py ag_news/train.csv.gz > million.csv
"""

import csv
import random
import sys
from collections import defaultdict
from pathlib import Path

from runner import read_rows


def main() -> None:
    texts = defaultdict(list)
    for row in read_rows(Path(sys.argv[1])):
        texts[row["label"]].append(row["text"])
    generator, labels, table = random.Random(0), list(texts), csv.writer(sys.stdout)
    table.writerow(["id", "text", "label"])
    for number in range(1_000_000):
        label = generator.choice(labels)
        first, second = generator.choices(texts[label], k=2)
        table.writerow([f"T{number}", f"{first} {second} {number}", label])


if __name__ == "__main__":
    main()
