"""Take the manual's picture of a report, on the demo's tickets with made-up dates.

python bench/report_picture.py docs/report.png
"""

import io
import random
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

from browsing import browser_page
from page_picture import TICKETS
from PIL import Image
from runner import cctop, read_rows, write_rows

DAYS = 80


def main() -> None:
    tickets, draw, rows = read_rows(TICKETS), random.Random(0), []
    for day in range(DAYS):
        weights = [2.5 if ticket["label"] == "login" and day >= DAYS - 7 else 1 for ticket in tickets]
        drawn = draw.choices(tickets, weights, k=round((25 + day / 5) * (0.5 if day % 7 > 4 else 1)))
        rows += [{"text": ticket["text"], "created": str(date(2025, 1, 6) + timedelta(day))} for ticket in drawn]
    with tempfile.TemporaryDirectory() as work, browser_page() as page:
        model, report = Path(work, "model"), Path(work, "report.html")
        cctop("train", TICKETS, "--label-column", "label", "--frozen", "-o", model)
        cctop("report", model, write_rows(Path(work, "tickets.csv"), rows), "--date-column", "created", "-o", report)
        page.set_viewport_size({"width": 1060, "height": 1385})
        page.goto(report.as_uri())
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=20).save(sys.argv[1], optimize=True)


if __name__ == "__main__":
    main()
