"""What the report calls rising, partial and stray, on made-up traffic whose truth is known."""

import random
import re
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import pytest
from support import TICKETS, Cctop, read_rows, ticket_texts, write_rows

MONDAY = datetime(2025, 1, 6)
WORDS = sorted({word for text in ticket_texts() for word in re.findall(r"[a-z]+", text.lower())})
TOPICS = ["amber", "blue", "coral", "denim", "ebony"]
OWN_WORDS = {name: WORDS[place::12][:4] for place, name in enumerate([*TOPICS, "novel"])}
Row = dict[str, Any]


def ticket(draw: random.Random, topic: str, opened: date) -> Row:
    words = draw.choices(OWN_WORDS[topic], k=10) + draw.choices(WORDS, k=2)
    return {"text": " ".join(words), "label": topic, "opened": opened}


def traffic(seed: int, weeks: int, days: Iterable[int] = range(7), start: int = 0, **special: list[int]) -> list[Row]:
    """Each topic has 21 texts a week unless it is `special`, spread evenly over the `days` and their hours."""
    draw, days, rows = random.Random(seed), list(days), []
    for topic, counts in (dict.fromkeys(TOPICS, [21] * weeks) | special).items():
        for week, count in enumerate(counts, start):
            for number in range(count):
                opened = MONDAY + timedelta(7 * week + days[number % len(days)], minutes=draw.randrange(1440))
                rows.append(ticket(draw, topic, opened))
    return sorted(rows, key=lambda row: row["opened"])


@pytest.fixture(scope="module")
def home(tmp_path_factory: pytest.TempPathFactory, tiny: Path) -> Path:
    """A cache, and a model that was trained on the first five weeks of seed 0."""
    folder = tmp_path_factory.mktemp("rises")
    texts = write_rows(str(folder / "trained.csv"), traffic(0, 5))
    flags = ("--label-column", "label", "--date-column", "opened", "--frozen", "--encoder", tiny)
    Cctop(folder / "cache")("train", texts, *flags, "-o", folder / "model")
    return folder


def report(home: Path, rows: list[Row], *flags: object, model: Path = Path("model")) -> dict[str, Any]:
    """The summary, with the `names` of what is rising and the `partial` periods."""
    outputs = ("-o", "report.html", "--counts", "counts.csv", "--force")
    result = Cctop(home / "cache").json("report", home / model, write_rows("texts.csv", rows), *outputs, *flags)
    names = [rise["topic_name"] for rise in result["rising"]] + ["unknown"] * bool(result["unknown_rising"])
    partial = {row["period"] for row in read_rows("counts.csv") if row["partial"] == "true"}
    return result | {"names": names, "partial": sorted(partial)}


pytestmark = pytest.mark.usefixtures("cctop")


@pytest.mark.parametrize(("weeks", "days"), [([6, 6, 35, 35], 14), ([5, 5, 5, 4, 28, 27, 28], 21)])
def test_a_rise_that_has_lasted_is_rising(home: Path, weeks: list[int], days: int) -> None:
    result = report(home, traffic(1, len(weeks), coral=weeks))
    assert result["names"] == ["coral"]
    assert (result["rising"][0]["days"], result["rising"][0]["texts"]) == (days, sum(weeks[-days // 7 :]))


@pytest.mark.parametrize("seed", [0, 1], ids=["after training texts", "after new texts"])
def test_a_new_subject_raises_no_topic_and_hides_none(home: Path, seed: int) -> None:
    assert report(home, traffic(seed, 5) + traffic(2, 1, start=5, novel=[50]))["names"] == ["unknown"]
    both = traffic(2, 1, start=5, novel=[50], blue=[80])
    assert report(home, traffic(seed, 5) + both)["names"] == ["blue", "unknown"]


@pytest.mark.parametrize(("weeks", "strictness"), [([60] * 4 + [600] * 2, 0.2), ([10] * 4 + [30] * 2, 0.8)])
def test_a_rising_topic_brings_its_unknown_texts_along(home: Path, weeks: list[int], strictness: float) -> None:
    result = report(home, traffic(1, 6, blue=weeks), "--strictness", strictness)
    assert result["names"] == ["blue"]


def test_new_texts_are_not_compared_with_training_texts(home: Path, cctop: Cctop) -> None:
    tickets = random.Random(0).sample(read_rows(TICKETS), 100)
    cctop("train", write_rows("first.csv", tickets[:20]), "--label-column", "label", "--frozen", "-o", "first")
    cctop("update", "first", write_rows("more.csv", tickets[20:50]), "--label-column", "label", "-o", "next")
    cctop("export", "next", "-o", "copy")
    old = [row | {"opened": MONDAY + timedelta(number % 28)} for number, row in enumerate(tickets[:50] * 4)]
    new = [row | {"opened": MONDAY + timedelta(28 + number % 7)} for number, row in enumerate(tickets[50:])]
    for model in ["copy", "next"]:
        assert report(home, old + new, "--date-column", "opened", model=Path(model).resolve())["names"] == []
        unknown = Counter[str]()
        for row in read_rows("counts.csv"):
            unknown[row["period"]] += int(row["unknown"])
        assert unknown.pop("2025-02-03") >= 10 > 2 * unknown.total()
    assert "not compared with new ones" in Path("report.html").read_text()


@pytest.mark.parametrize("days_off", [[31], [6], [12, 40, 400], [-75]])
def test_a_misdated_row_changes_nothing_and_is_named(home: Path, days_off: list[int]) -> None:
    rows = traffic(1, 7, coral=[21] * 6 + [80])[:-40]
    right = report(home, rows)
    assert (right["names"], right["partial"], right["stray_dates"]) == (["coral"], ["2025-02-17"], 0)
    strays = [rows[-1] | {"opened": rows[-1]["opened"] + timedelta(days)} for days in days_off]
    found = report(home, rows + strays)
    for key in ["rising", "partial", "first_day", "last_day", "period"]:
        assert found[key] == right[key]
    assert found["stray_dates"] == len(strays)
    assert f"id {len(rows)} on {strays[0]['opened']:%-d %b %Y}" in Path("report.html").read_text()


def test_texts_after_a_holiday_are_no_strays(home: Path) -> None:
    rows = traffic(1, 26) + [row for row in traffic(2, 1, start=27) if row["opened"].weekday() < 2]
    assert report(home, rows)["stray_dates"] == 0


def test_a_period_is_partial_if_it_lacks_hours_or_days_that_have_texts(home: Path) -> None:
    def partial(rows: list[Row], by: str, end: datetime = datetime.max) -> list[str]:
        return list(report(home, [row for row in rows if row["opened"] < end], "--by", by)["partial"])

    daily, workdays = traffic(1, 4), traffic(1, 4, range(5))
    assert partial(daily, "day") == partial(daily, "week") == partial(workdays, "week") == []
    assert partial(daily, "day", datetime(2025, 2, 2, 8)) == ["2025-02-02"]
    assert partial(daily, "week", datetime(2025, 2, 2, 8)) == ["2025-01-27"]
    assert partial(daily, "week", datetime(2025, 2, 1)) == ["2025-01-27"]
    assert partial(workdays, "week", datetime(2025, 1, 31)) == ["2025-01-27"]
    assert partial(workdays, "week", datetime(2025, 1, 11)) == []
    assert partial([row for row in daily if row["opened"] > datetime(2025, 1, 6, 17)], "day") == ["2025-01-06"]
    monthly = [row | {"opened": datetime(2025, row["opened"].month, 1)} for row in traffic(1, 12)]
    assert partial(monthly, "month") == []


def test_only_texts_that_the_model_was_not_trained_on_are_scored(home: Path, cctop: Cctop) -> None:
    old = traffic(0, 5)
    result = report(home, old)
    assert (result["trained_on"], result["scored"], result["acc"], result["ari"]) == (len(old), 0, None, None)
    assert "Agree with" not in Path("report.html").read_text()

    new = [row | {"label": "amber"} if number % 4 == 0 else row for number, row in enumerate(traffic(1, 1))]
    result = report(home, old + new)
    assert result["scored"] == len(new)
    assert result["acc"] == cctop.json("eval", home / "model", write_rows("new.csv", new))["acc"] < 0.9
    assert f"leaves out {len(old)} labelled texts" in Path("report.html").read_text()

    cctop("export", home / "model", "-o", "copy")
    assert report(home, old, model=Path("copy").resolve())["acc"] is None
