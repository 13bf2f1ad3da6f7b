"""Draw accuracy against answers and against words read from accuracy.csv, and print its means as a table.

python bench/plot.py
"""

from collections import defaultdict
from pathlib import Path
from statistics import mean

import matplotlib.pyplot as plt
from runner import Row, read_rows

HERE = Path(__file__).parent
SETS = {
    "it_helpdesk": "IT helpdesk",
    "20ng_raw": "20 Newsgroups",
    "banking77": "Banking77",
}
WAYS = {
    "auto": ("cctop", "#0072b2", "o"),
    "chosen": ("cctop, pairs alone", "#56b4e9", "^"),
    "logistic": ("Logistic regression", "#777777", "v"),
    "setfit": ("SetFit", "#e69f00", "s"),
    "bertopic": ("BERTopic", "#cc79a7", "D"),
}
COUNTS = (50, 100, 200, 500, 1000)

Runs = dict[tuple[str, str, int, str], list[Row]]


def average(rows: list[Row], column: str) -> float:
    return mean(float(row[column]) for row in rows)


def draw(runs: Runs) -> None:
    plt.rcParams |= {"svg.hashsalt": "cctop", "axes.spines.top": False, "axes.spines.right": False}
    figure, panels = plt.subplots(2, len(SETS), figsize=(10, 6), sharey=True, layout="constrained")
    for by_answers, by_words, (name, title) in zip(*panels, SETS.items(), strict=True):
        for way, (label, colour, marker) in WAYS.items():
            points = [runs[key] for count in COUNTS if (key := (name, way, count, "frozen")) in runs]
            for panel, column in [(by_answers, "answers"), (by_words, "words_read")]:
                line = [[average(rows, axis) for rows in points] for axis in (column, "acc")]
                panel.plot(*line, label=label, color=colour, marker=marker, markersize=4)
        by_answers.set(title=title, xscale="log", xlabel="Answers")
        by_answers.set_xticks(COUNTS, map(str, COUNTS))
        by_answers.minorticks_off()
        by_words.set(xscale="log", xlabel="Words read", xlim=(7e2, 1e6))
    for panel in panels.flat:
        panel.grid(axis="y", alpha=0.3)
    for panel in panels[:, 0]:
        panel.set_ylabel("Test accuracy")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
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
