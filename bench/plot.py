"""Draw accuracy against answers from accuracy.csv, and print its means as a table.

python bench/plot.py
"""

from collections import defaultdict
from pathlib import Path
from statistics import mean

import matplotlib.pyplot as plt
from runner import Row, read_rows

HERE = Path(__file__).parent
SETS = {"banking77": "Banking77", "clinc150": "CLINC150", "stackoverflow": "StackOverflow", "trec": "TREC"}
WAYS = {
    "chosen": ("Questions that cctop chose", "#0072b2", "o"),
    "labels": ("Labels on as many random texts", "#e69f00", "s"),
    "random": ("Random pairs", "#777777", "^"),
}
COUNTS = (250, 500, 1000, 2000)

Runs = dict[tuple[str, str, int, str], list[Row]]


def average(rows: list[Row], column: str) -> float:
    return mean(float(row[column]) for row in rows)


def draw(runs: Runs) -> None:
    plt.rcParams |= {"svg.hashsalt": "cctop", "axes.spines.top": False, "axes.spines.right": False}
    figure, panels = plt.subplots(1, len(SETS), figsize=(10, 3.2), sharey=True, layout="constrained")
    for panel, (name, title) in zip(panels, SETS.items(), strict=True):
        for way, (label, colour, marker) in WAYS.items():
            counts = [count for count in COUNTS if (name, way, count, "frozen") in runs]
            accuracies = [average(runs[name, way, count, "frozen"], "acc") for count in counts]
            panel.plot(counts, accuracies, label=label, color=colour, marker=marker)
        panel.set(title=title, xscale="log", xlabel="Answers")
        panel.set_xticks(COUNTS, map(str, COUNTS))
        panel.minorticks_off()
        panel.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel("Test accuracy")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(HERE.parent / "docs/accuracy.svg", metadata={"Date": None})


def main() -> None:
    runs: Runs = defaultdict(list)
    for row in read_rows(HERE / "accuracy.csv"):
        if row["encoder"] == "all-MiniLM-L6-v2":
            runs[row["set"], row["way"], int(row["answers"]), row["training"]].append(row)
    draw(runs)
    for run, rows in runs.items():
        means = f"ACC {average(rows, 'acc'):.3f}, {average(rows, 'topics'):.0f} topics"
        print(*run, f"{means}, {average(rows, 'train_seconds'):.0f} s, {len(rows)} seeds")


if __name__ == "__main__":
    main()
