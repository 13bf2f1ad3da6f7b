"""The report: its numbers against `predict`, pandas and scikit-learn, and its page in browsers."""

import json
import os
import random
import shutil
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pandas as pd
import pytest
from cluster import Cluster
from playwright.sync_api import Browser, Page, expect
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from support import STORED, TICKETS, Cctop, read_rows, ticket_texts, write_rows

ROWS = read_rows(TICKETS)
# From a Wednesday to a Tuesday, so that the first and last weeks are partial.
FIRST_DAY, DAYS = date(2025, 1, 1), 49
DATED = ("--date-column", "opened")
Row = dict[str, Any]


def predicted(cctop: Cctop, model: object, texts: object, *flags: object) -> pd.DataFrame:
    cctop("predict", model, texts, "-o", "predicted.csv", "--force", *flags)
    return pd.read_csv("predicted.csv").dropna(subset="topic_id").astype({"topic_id": int})


def traffic(surging: list[Row]) -> list[Row]:
    """Tickets that triple over seven weeks and end at noon. In the last seven days, the `surging` ones are added."""
    draw, rows = random.Random(0), []
    for day in range(DAYS):
        count = 5 if day == DAYS - 1 else 15 + 30 * day // DAYS
        tickets = draw.choices(ROWS, k=count) + draw.choices(surging, k=12 * (day >= DAYS - 7 and bool(surging)))
        rows += [{"text": row["text"], "opened": FIRST_DAY + timedelta(day)} for row in tickets]
    return rows


def opened(page: Page, name: str = "report.html") -> Page:
    page.goto(Path(name).resolve().as_uri())
    return page


def point_at_dot(page: Page, wanted: str) -> None:
    x, y = next(dot[:2] for dot in json.loads(page.get_attribute("#atlas", "data-dots")) if dot[4] == wanted)
    offset = """(map, [x, y]) => {
      const point = new DOMPoint(x, y).matrixTransform(map.getScreenCTM()), box = map.getBoundingClientRect();
      return { x: point.x - box.x, y: point.y - box.y };
    }"""
    # An offset holds while the page scrolls, and `hover` waits until the map stands still.
    page.locator("#atlas").hover(position=page.locator("#atlas").evaluate(offset, [x, y]))


@pytest.fixture(scope="module")
def home(tmp_path_factory: pytest.TempPathFactory, tiny: Path) -> Path:
    """A cache, and a model whose topics are the tickets' labels."""
    folder = tmp_path_factory.mktemp("report")
    flags = ("--label-column", "label", "--frozen", "--encoder", tiny)
    Cctop(folder / "cache")("train", TICKETS, *flags, "-o", folder / "model")
    return folder


@pytest.fixture
def cctop(cctop: Cctop, home: Path) -> Cctop:
    shutil.copytree(home / "model", "model")
    return Cctop(home / "cache")


@pytest.mark.parametrize(("by", "frequency"), [("day", "D"), ("week", "W-SUN"), ("month", "M")])
def test_counts_are_the_predictions_by_period(cctop: Cctop, by: str, frequency: str) -> None:
    odd = [{"text": "", "opened": FIRST_DAY}, {"text": "zebra zenith", "opened": ""}]
    texts = write_rows("texts.csv", [*odd, {"text": "a typo", "opened": "2052-01-09"}, *traffic([])])
    strict = ("--strictness", 0.2)
    result = cctop.json("report", "model", texts, *DATED, *strict, "--by", by, "-o", "r.html", "--counts", "counts.csv")
    found = predicted(cctop, "model", texts, "--keep", "opened", *strict)
    found["period"] = pd.to_datetime(found["opened"]).dt.to_period(frequency).dt.start_time.dt.strftime("%Y-%m-%d")
    expected = found.fillna({"period": ""}).groupby(["period", "topic_id"])["unknown"].agg(["size", "sum"])

    counts = pd.read_csv("counts.csv", keep_default_na=False)
    filled = counts[counts["texts"] > 0].set_index(["period", "topic_id"]).sort_index()
    assert filled.index.tolist() == expected.index.tolist()
    assert filled[["texts", "unknown"]].to_numpy().tolist() == expected.to_numpy().tolist()
    assert len(counts) == counts["period"].nunique() * counts["topic_id"].nunique()
    assert counts.groupby("period")["share"].sum().to_numpy() == pytest.approx(1, abs=1e-4)
    partial = {"day": set(), "week": {"2024-12-30", "2025-02-17"}, "month": {"2025-02-01"}}
    assert set(counts[counts["partial"]]["period"]) == partial[by]

    assert (result["texts"], result["empty"], result["last_day"]) == (len(found) + 1, 1, "2025-02-18")
    assert 0 < result["unknown_share"] == pytest.approx(found["unknown"].mean())
    assert (result["rising"], result["unknown_rising"]) == ([], None)


def test_the_page_shows_sizes_a_rise_the_map_and_the_training(cctop: Cctop, page: Page) -> None:
    tickets = predicted(cctop, "model", TICKETS, "--keep", "text")
    surging = tickets[(tickets["topic_name"] == "login") & ~tickets["unknown"]].to_dict("records")
    texts = write_rows("texts.csv", traffic(surging))
    result = cctop.json("report", "model", texts, *DATED, "-o", "report.html")
    found = predicted(cctop, "model", texts, "--keep", "text,opened")
    recent = found[(found["opened"] > "2025-02-11") & (found["topic_name"] == "login")]
    (rise,) = result["rising"]
    assert (rise["topic_name"], rise["days"], rise["texts"], result["period"]) == ("login", 7, len(recent), "week")

    requests: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    opened(page)
    shown = zip(*(page.locator(part).all_text_contents() for part in [".name", ".size"]), strict=True)
    assert list(shown) == [(name, str(size)) for name, size in found["topic_name"].value_counts().items()]
    expect(page.locator("#unknown-share")).to_contain_text(f"{found['unknown'].mean():.1%}".replace("0.0%", "0%"))
    expect(page.locator("#rising article")).to_contain_text(f"{len(recent)} texts in the last 7 days")
    assert set(page.locator("#rising li > span").all_text_contents()) <= set(recent["text"])

    page.locator("#rising article a").click()
    examples = page.locator("details[open] li > span").all_text_contents()
    assert len(examples) == 4 and set(examples) <= {row["text"] for row in surging}
    page.get_by_text("Show on the map").locator("visible=true").click()
    assert page.locator("path.picked").get_attribute("data-topic") == str(rise["topic_id"])
    dots = json.loads(page.get_attribute("#atlas", "data-dots"))
    assert {(dot[4], dot[2]) for dot in dots} == set(zip(found["text"], found["topic_id"], strict=True))
    point_at_dot(page, examples[0])
    expect(page.locator("#tip")).to_contain_text("login")

    page.locator("#time svg").hover(position={"x": 10, "y": 50})
    first_week = sum(found["opened"] < "2025-01-06")
    expect(page.locator("#tip div")).to_have_text(["Week of 30 Dec 2024 (partial)", str(first_week)])
    page.fill("#search", examples[0].upper())
    expect(page.locator("details:visible .name")).to_have_text(["login"])
    (curve,) = json.loads(Path("model/topics.json").read_text())["origin"]["training"]
    assert curve["points"][-1][1] < curve["points"][0][1]
    assert len(page.get_attribute("#training polyline", "points").split()) == len(curve["points"])
    assert requests == [page.url.removesuffix("#map")]


def test_unknown_texts_rise_on_the_day_that_they_come(cctop: Cctop) -> None:
    strict = ("--strictness", 0.05)
    strange = predicted(cctop, "model", TICKETS, "--keep", "text", *strict).query("unknown")["text"]
    burst = [{"text": text, "opened": FIRST_DAY + timedelta(DAYS - 1)} for text in strange] * 10
    texts = write_rows("texts.csv", traffic([]) + burst)
    rise = cctop.json("report", "model", texts, *DATED, *strict, "-o", "report.html")["unknown_rising"]
    assert rise["days"] == 1 and rise["expected"] < len(burst) / 5 and len(burst) <= rise["texts"] <= len(burst) + 5


@pytest.mark.parametrize("labels", [5, 50])
def test_the_confusion_matrix_and_its_scores(cctop: Cctop, page: Page, labels: int) -> None:
    rows = [{"text": f"{row['text']} .", "label": f"tag {number // 2 % labels}"} for number, row in enumerate(ROWS)]
    texts = write_rows("texts.csv", rows + [{"text": "no label", "label": ""}])
    result = cctop.json("report", "model", texts, "-o", "report.html")
    found = predicted(cctop, "model", texts, "--keep", "label").dropna(subset="label")
    assert result["nmi"] == pytest.approx(normalized_mutual_info_score(found["label"], found["topic_id"]))
    assert result["ari"] == pytest.approx(adjusted_rand_score(found["label"], found["topic_id"]))
    assert result["acc"] == cctop.json("eval", "model", texts)["acc"]

    expected = Counter(zip(found["label"], found["topic_name"], strict=True))
    if labels == 5:
        names, topics = (opened(page).locator(f"th[scope={way}]").all_text_contents() for way in ["row", "col"])
        cells = [int(cell) for cell in page.locator("#matrix td[style]").all_text_contents()]
        assert cells == [expected[name, topic] for name in names for topic in topics]
        assert sum(cells[:: len(topics) + 1]) / len(found) == result["acc"]
    else:
        opened(page).locator("#heat").scroll_into_view_if_needed()
        page.locator("#heat").hover(position={"x": 50, "y": 5})
        expect(page.locator("#tip")).to_be_visible()
        label, topic, count = (line.split(": ")[1] for line in page.locator("#tip div").all_text_contents())
        assert expected[label, topic] == int(count) == max(expected.values())


def test_an_update_and_edits_show_in_the_page_and_the_lineage(cctop: Cctop, page: Page) -> None:
    rows = [{"text": "zebra zenith " * count, "label": "=stripes"} for count in range(1, 20)]
    update = cctop.json("update", "model", write_rows("new.csv", rows), "-o", "next")
    cctop("topics", "merge", "next", "billing", "returns")
    cctop("topics", "retire", "next", "login")
    cctop("report", "next", TICKETS, "new.csv", "-o", "report.html", "--lineage", "lineage.csv", "--counts", "c.csv")

    lineage = {row["topic_name"]: row for row in read_rows("lineage.csv")}
    statuses = {name: lineage[name]["status"] for name in ["'=stripes", "billing", "returns", "login"]}
    assert statuses == {"'=stripes": "new", "billing": "current", "returns": "merged", "login": "retired"}
    assert lineage["returns"]["resolves_to"] == lineage["billing"]["topic_id"] and not lineage["login"]["resolves_to"]
    assert {(row["model"], row["parent_model"]) for row in lineage.values()} == {(update["id"], update["parent"])}
    counts = {row["topic_name"]: int(row["texts"]) for row in read_rows("c.csv")}
    assert counts["'=stripes"] >= len(rows) and sum(counts.values()) == len(ROWS) + len(rows)

    events = opened(page).locator(".events li").all_text_contents()
    assert events == ["New=stripes", "Mergedreturns into billing", "Retiredlogin"]
    expect(page.locator("#changes")).to_contain_text(f"{update['texts']} texts that both were compared on")


@pytest.mark.firefox
def test_the_search_finds_any_text_of_the_page_and_says_that_it_filters(cctop: Cctop, page: Page) -> None:
    texts = write_rows("texts.csv", [{"text": text} for text in [*ticket_texts(), "Zébra zenith"]])
    cctop("report", "model", texts, "-o", "report.html")
    found = predicted(cctop, "model", texts, "--keep", "text")
    listed = set(opened(page).locator("details li > span").all_text_contents())
    others = found[~found["text"].isin(listed)]
    for text, topic in [*others[["text", "topic_name"]].to_numpy()[::25], ("zenith ZEBRA", found.iloc[-1].topic_name)]:
        page.fill("#search", text)
        expect(page.locator("details:visible .name")).to_have_text([topic])
    expect(page.locator("details:visible .first")).to_have_text("Zébra zenith")
    page.emulate_media(media="print")
    expect(page.locator("#filter")).to_be_visible()
    expect(page.locator("#filter")).to_have_text("Showing 1 of 5 topics: those that match the search “zenith ZEBRA”.")
    page.emulate_media(media="screen")
    page.fill("#search", "xylophone")
    expect(page.locator("#no-match")).to_be_visible()
    page.fill("#search", "")
    expect(page.locator("details:visible")).to_have_count(5)
    expect(page.locator("#filter")).to_be_hidden()


@pytest.mark.firefox
def test_a_column_head_sorts_its_table(cctop: Cctop, page: Page) -> None:
    rows = [row | {"label": f"tag {number % 3}"} for number, row in enumerate(traffic([]))]
    rows += [rows[0]] * 1000
    cctop("report", "model", write_rows("texts.csv", rows), *DATED, "-o", "report.html", "--counts", "counts.csv")
    opened(page)

    def after_click(heads: str, head: str, cells: str) -> list[str]:
        page.locator(heads).get_by_text(head, exact=True).click()
        return page.locator(cells).all_text_contents()

    names = sorted({row["label"] for row in ROWS})
    assert after_click(".columns", "Topic", ".name") == names
    assert after_click(".columns", "Topic", ".name") == names[::-1]
    assert after_click(".columns", "Id", ".id") == list("01234")
    sizes = [int(size.replace(",", "")) for size in after_click(".columns", "Texts", ".size")]
    assert sizes == sorted(sizes, reverse=True) and sizes[0] > 1000
    latest = {row["topic_name"]: int(row["texts"]) for row in read_rows("counts.csv")}
    assert [latest[name] for name in after_click(".columns", "By week", ".name")] == sorted(latest.values())[::-1]
    labels = after_click("#labels thead", "Label", "#labels .plain td:first-child")
    assert labels == sorted(labels) and len(set(labels)) > 1


@pytest.mark.firefox
def test_former_names_show_and_former_topics_lead_somewhere(cctop: Cctop, page: Page) -> None:
    ids = {topic["name"]: topic["id"] for topic in cctop.json("topics", "list", "model")["topics"]}
    for edit in [("rename", "billing", "Bills"), ("rename", "Bills", "Money"), ("merge", "Money", "returns")]:
        cctop("topics", edit[0], "model", *edit[1:])
    cctop("topics", "retire", "model", "login")
    cctop("report", "model", TICKETS, "-o", "report.html")
    events = opened(page).locator(".events li").all_text_contents()
    assert events[:2] == ["Renamedbilling to Bills", "RenamedBills to Money"]
    for link in page.locator("a[href^='#']").all():
        expect(page.locator(str(link.get_attribute("href")))).to_have_count(1)
    page.fill("#search", "xylophone")
    page.locator(".events").get_by_text("returns").click()
    expect(page.locator("details[open]:visible .name")).to_have_text("Money")
    expect(page.locator("details[open] .former")).to_have_text("Formerly Bills · billing · returns")

    url = page.url.split("#")[0]
    page.goto("about:blank")
    page.goto(f"{url}#topic-{ids['returns']}")
    expect(page.locator("details[open] .name")).to_have_text("Money")


@pytest.mark.firefox
@pytest.mark.parametrize("labels", [5, 50])
def test_names_are_whole_on_a_phone_and_in_any_matrix(cctop: Cctop, page: Page, labels: int) -> None:
    long = "questions about invoices, receipts and payments that were taken twice"
    cctop("topics", "rename", "model", "billing", long)
    rows = [{"text": row["text"], "label": f"{long} {number % labels}"} for number, row in enumerate(ROWS)]
    cctop("report", "model", write_rows("texts.csv", rows), "-o", "report.html")
    page.set_viewport_size({"width": 360, "height": 700})
    shown = opened(page).locator("#matrix bdi, .sheet bdi").all_inner_texts()
    assert {row["label"] for row in rows} | {long, "login"} <= set(shown)
    is_cut = "(part) => part.scrollWidth > part.clientWidth + 1 || part.scrollHeight > part.clientHeight + 1"
    names = page.locator(".name, .title, #matrix th > *, #down, #across")
    assert names.evaluate_all(f"(parts) => parts.filter({is_cut}).map((part) => part.textContent)") == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_any_text_stays_text_on_a_phone_in_the_dark_and_on_paper(cctop: Cctop, page: Page, browser: Browser) -> None:
    markup = "</script><img src=x onerror=alert(1)>\"'&amp; {{ nonce }} | <!--"
    texts = [markup, "لا أستطيع تسجيل الدخول", "ログインできません", "\u202ebackwards", "w" * 5000, "🦓"]
    name = write_rows("<b>&.csv", [{"text": text, "label": text} for text in texts])
    cctop("topics", "rename", "model", 0, markup)
    cctop("report", "model", name, "--strictness", 0.999, "-o", "report.html")
    page.set_viewport_size({"width": 360, "height": 700})
    opened(page).evaluate("document.querySelectorAll('details').forEach((topic) => (topic.open = true))")
    assert page.title() == "Topics in <b>&.csv" and page.locator("img, b").count() == 0
    assert page.text_content("#topic-0 .name") == markup
    assert set(page.locator("#unknown li > span").all_text_contents()) == {*texts[:4], "w" * 299 + "…", "🦓"}
    assert page.locator("#unknown li:dir(rtl) > span").all_text_contents() == [texts[1]]
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    def is_dark() -> bool:
        return int(page.evaluate("getComputedStyle(document.body).color").split(",")[1]) > 128

    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.emulate_media(media="print")
    assert not is_dark() and not page.is_visible("#search") and page.pdf().startswith(b"%PDF")

    with browser.new_context(java_script_enabled=False) as context:
        plain = opened(context.new_page())
        plain.click("#topic-0 summary")
        assert plain.is_visible("#topic-0 .phrases") and plain.is_visible("#atlas")


def test_an_export_and_a_stored_model_have_reports(cctop: Cctop, page: Page) -> None:
    cctop("export", "model", "-o", "copy")
    cctop("report", "copy", TICKETS, "-o", "copy.html")
    phrases = opened(page, "copy.html").locator(".phrases bdi").all_text_contents()
    assert len(phrases) > 5 and all(phrase in TICKETS.read_text().lower() for phrase in phrases)

    cctop("report", STORED / "model", STORED / "texts.csv", "-o", "old.html", "--counts", "counts.csv")
    expected = Counter(row["topic_id"] for row in read_rows(STORED / "predictions.csv"))
    assert Counter(row["topic_id"] for row in read_rows("counts.csv") for _ in range(int(row["texts"]))) == expected


def test_a_model_with_no_training_curve_says_so(cctop: Cctop, page: Page, tiny: Path) -> None:
    cctop("train", TICKETS, "--recipe", "kmeans", "--num-topics", 3, "--encoder", tiny, "-o", "kmeans")
    cctop("report", "kmeans", TICKETS, "-o", "report.html")
    expect(opened(page).locator("#training")).to_contain_text("holds no training curve")


def test_the_papers_recipe_has_its_curve_and_no_spare_outputs(
    cctop: Cctop, page: Page, tiny: Path, pairs: Path
) -> None:
    recipe = ("--recipe", "cc-top", "--encoder", tiny, "--head-size", 200, "--batch", 30, "--epochs", 2)
    trained = cctop.json("train", TICKETS, "--pairs", pairs, *recipe, "-o", "paper")
    (curve,) = json.loads(Path("paper/topics.json").read_text())["origin"]["training"]
    assert [loss for _, loss in curve["points"]] == pytest.approx(cctop.losses()[0])
    cctop("report", "paper", TICKETS, "-o", "report.html")
    assert opened(page).locator("details").count() == trained["topics"] < 200
    expect(page.locator("#training h3")).to_have_text("Training")


def test_a_repeat_does_nothing_and_no_other_file_is_replaced(cctop: Cctop) -> None:
    cctop = Cctop(Path("own-cache"))
    command = ("report", "model", write_rows("texts.csv", traffic([])[:200]), *DATED, "-o", "r.html")
    first, page = cctop.json(*command), Path("r.html").read_bytes()
    written = os.stat("r.html").st_mtime_ns
    assert cctop(*command).stderr.endswith("\n`r.html` is up to date.\n")
    assert cctop.json(*command, "--counts", "counts.csv") == first
    assert os.stat("r.html").st_mtime_ns == written

    Path("mine.csv").write_text("mine")
    # Any work would make the store again.
    shutil.rmtree(cctop.cache / "store")
    for flags, fault in [
        (("--lineage", "mine.csv"), "`mine.csv` exists"),
        (("--by", "month"), "`r.html` exists"),
        (("--counts", "texts.csv", "--force"), "is also an input"),
        (("--counts", "a.csv", "--lineage", "./a.csv"), "the same place"),
        (("--label-column", "tag"), "tag"),
    ]:
        assert fault in cctop(*command, *flags, code=2).stderr
        assert not (cctop.cache / "store").exists(), flags
    assert Path("mine.csv").read_text() == "mine" and Path("r.html").read_bytes() == page
    assert "--by needs dates" in cctop("report", "model", TICKETS, "--by", "day", "-o", "a.html", code=2).stderr
    assert ".html" in cctop("report", "model", TICKETS, "-o", "a.pdf", code=2).stderr
    cctop("topics", "rename", "model", 0, "Signing in")
    cctop(*command, "--force")
    assert "Signing in" in Path("r.html").read_text()


def test_a_cluster_writes_the_same_page(cctop: Cctop, cluster: Cluster) -> None:
    cluster.coordinator()
    cluster.workers(1)
    cluster.client("report", "model", TICKETS, "-o", "there.html")
    Cctop(Path("empty-cache"), OMP_NUM_THREADS="1")("report", "model", TICKETS, "-o", "here.html")
    assert Path("there.html").read_text() == Path("here.html").read_text()
