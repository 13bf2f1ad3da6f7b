"""Class lists, levels and several topics a text."""

import json
import urllib.request
from pathlib import Path

import pytest
from answering import LABEL_OF, ROWS, Annotator, Start
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from support import TICKETS, Cctop, predicted, read_rows, write_rows

CLASSES = """Support classes
Name;Description;Parent
login;Cannot sign in, passwords and locked accounts;Technical
app;The mobile app crashes or is slow;Technical
billing;Charges, invoices and payments;Orders
delivery;Late or lost parcels;Orders

returns;Sending goods back for a refund;Orders
Orders;All about buying;Shop
"""


def test_names_alone_give_a_named_tree_which_an_update_keeps(cctop: Cctop) -> None:
    Path("classes.csv").write_text(CLASSES + "volcanoes;Lava and eruptions;\n")
    cctop("train", TICKETS, "--classes", "classes.csv", "-o", "model")
    rows = predicted(cctop, "model", TICKETS)
    assert sum(row["topic_name"] == truth["label"] for row, truth in zip(rows, ROWS, strict=True)) >= 88
    assert list(rows[0])[6:] == ["parent_id", "parent_name"]
    assert {row["parent_name"] for row in rows if row["topic_name"] in ("app", "login")} == {"Technical"}
    listing = cctop.json("topics", "list", "model")
    groups = {group["name"]: group for group in listing["groups"]}
    assert (groups["Orders"]["parent"], groups["Orders"]["description"]) == (groups["Shop"]["id"], "All about buying")
    assert groups["Shop"]["size"] + groups["Technical"]["size"] == 100
    assert len({one["id"] for one in listing["groups"] + listing["topics"]}) == 9
    (lava,) = predicted(cctop, "model", write_rows("lava.csv", [{"text": "The volcano erupted with lava"}]))
    assert (lava["topic_name"], lava["parent_id"]) == ("volcanoes", "")

    scores = cctop.json("eval", "model", TICKETS, "--label-column", "label")
    assert scores["parents"]["classes"] == 2 and scores["parents"]["acc"] >= scores["acc"]
    new = [
        {"text": f"Do you sell gift cards for {event}?", "topic": "Orders > Gifts"} for event in ("Christmas", "Eid")
    ]
    cctop("update", "model", write_rows("new.csv", new), "--label-column", "topic", "-o", "next")
    assert {group["name"]: group["id"] for group in cctop.json("topics", "list", "next")["groups"]} == {
        name: group["id"] for name, group in groups.items()
    }
    assert {row["parent_id"] for row in predicted(cctop, "next", "new.csv")} == {str(groups["Orders"]["id"])}


def test_questions_refine_a_list_and_add_to_it_unless_it_is_closed(cctop: Cctop, start: Start) -> None:
    Path("classes.csv").write_text(CLASSES.replace("delivery;Late or lost parcels;Orders\n", ""))
    listed = ("--pairs", "picks.csv", "--classes", "classes.csv")
    cctop("ask", TICKETS, *listed, "--simulate", "label", "--questions", "picks", "--budget", 20)
    assert cctop.json("train", TICKETS, *listed, "-o", "open")["topics"] == 5
    assert cctop.json("eval", "open", TICKETS, "--label-column", "label")["acc"] > 0.85
    assert "`delivery`" in cctop("train", TICKETS, *listed, "--closed", "-o", "closed", code=2).stderr

    program = start("--classes", "classes.csv", "--closed", questions="picks", encoder=None)
    person = Annotator(program)
    offered = {choice["name"]: choice["example"] for choice in person.view["question"]["choices"]}
    assert len(offered) == 4 and offered["billing"] == "Charges, invoices and payments"
    assert "closed" in person.turn({"picks": ["delivery"]})["failure"]
    assert "--classes classes.csv --closed" in person.view["steps"][0]["command"]
    write_rows("picks.csv", [row for row in read_rows("picks.csv") if row["topic"] != "delivery"])
    assert cctop.json("train", TICKETS, *listed, "--closed", "-o", "closed")["topics"] == 4
    assert "closed" in cctop("update", "closed", TICKETS, "--label-column", "label", "-o", "next", code=2).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,parent\na,b\nb,c\nc,b\n", "cycle"),
        ("name\na\nA\n", "listed already"),
        ("class\na\n", "`name`"),
        ("name,description\n,text\n", "cannot be a name"),
        ("name\n", "lists no class"),
    ],
)
def test_a_bad_list_is_refused_before_any_work(cctop: Cctop, content: str, cause: str) -> None:
    Path("classes.csv").write_text(content)
    assert cause in cctop("train", TICKETS, "--classes", "classes.csv", "-o", "model", code=2).stderr
    assert not Path("model").exists() and not cctop.committed("embed")


def test_labels_with_paths_give_parents_and_a_first_map_is_a_tree(cctop: Cctop, tiny: Path) -> None:
    parent_of = {label: "Tech" if label in ("app", "login") else "Shop > Orders" for label in LABEL_OF.values()}
    texts = write_rows("paths.csv", (row | {"label": f"{parent_of[row['label']]} > {row['label']}"} for row in ROWS))
    cctop("train", texts, "--label-column", "label", "--frozen", "--encoder", tiny, "-o", "model")
    assert all(row["topic_name"].startswith(row["parent_name"] + " > ") for row in predicted(cctop, "model", texts))
    assert {group["name"] for group in cctop.json("topics", "list", "model")["groups"]} == {"Shop", *parent_of.values()}

    cctop("train", TICKETS, "--num-topics", 45, "--encoder", tiny, "-o", "map")
    listing = cctop.json("topics", "list", "map")
    assert len(listing["groups"]) == 12 and None not in {topic["parent"] for topic in listing["topics"]}


def test_a_text_gets_all_its_topics_from_predict_and_serve_and_after_an_update(cctop: Cctop) -> None:
    def mixed(step: int) -> list[dict[str, str]]:
        pairs = zip(ROWS, ROWS[step:] + ROWS[:step], strict=True)
        return [{"text": f"{a['text']}. {b['text']}", "label": f"{a['label']}; {b['label']}"} for a, b in pairs]

    train = [{"text": row["text"], "label": row["label"]} for row in ROWS] + mixed(1) + mixed(2) + mixed(3)
    labelled = ("--label-column", "label", "--label-separator", ";")
    cctop("train", write_rows("train.csv", train), *labelled, "--frozen", "-o", "model")
    test = mixed(4)[:40] + train[:20]
    rows = predicted(cctop, "model", write_rows("test.csv", test), "--multi", "--top", 3)
    assert all(row["topics"].split("|")[0] == row["topic_name"] == row["top_1_name"] for row in rows)
    assert all(row["top_1_score"] == row["confidence"] and row["top_2_id"] == row["second_topic_id"] for row in rows)
    binary = MultiLabelBinarizer(classes=sorted(set(LABEL_OF.values()))).fit_transform
    truth, given = binary([row["label"].split("; ") for row in test]), binary([r["topics"].split("|") for r in rows])
    expected = f1_score(truth, given, average="micro")
    assert cctop.json("eval", "model", "test.csv")["micro_f1"] == pytest.approx(expected) and expected > 0.88

    with cctop.start("serve", "model", "--listen", "127.0.0.1:0") as server:
        try:
            body = json.dumps({"texts": [row["text"] for row in test], "top": 3, "multi": True}).encode()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            served = json.load(opener.open(server.stdout.readline().strip() + "/predict", body))["predictions"]
        finally:
            server.terminate()
    assert ["|".join(one["topics"]) for one in served] == [row["topics"] for row in rows]
    assert [one["top"][2]["name"] for one in served] == [row["top_3_name"] for row in rows]

    cctop("topics", "merge", "model", "login", "app")
    write_rows("picks.csv", [{"text": "My gift card was charged twice", "topic": "billing | gifts"}])
    cctop("update", "model", "--pairs", "picks.csv", "-o", "next")
    assert "gifts" in {topic["name"] for topic in cctop.json("topics", "list", "next")["topics"]}
    after = [set(row["topics"].split("|")) for row in predicted(cctop, "next", "test.csv", "--multi")]
    before = [set(row["topics"].replace("app", "login").split("|")) for row in rows]
    assert sum(a == b for a, b in zip(after, before, strict=True)) >= 54
