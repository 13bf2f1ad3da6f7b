"""Take the manual's picture of the page's editor, with a model of the demo's tickets.

python bench/editor_picture.py docs/editor.png
"""

import io
import sys
import tempfile
from pathlib import Path

from browsing import asking, browser_page
from PIL import Image
from runner import cctop

TICKETS = Path(__file__).parent.parent.resolve() / "demo/tickets.csv"


def main() -> None:
    with tempfile.TemporaryDirectory() as work, browser_page() as page:
        model = Path(work, "model")
        cctop("train", TICKETS, "--label-column", "label", "--frozen", "-o", model)
        cctop("topics", "group", model, "Orders", "billing", "delivery", "returns")
        cctop("topics", "group", model, "Software", "app", "login")
        page.set_viewport_size({"width": 1200, "height": 640})
        page.set_default_timeout(30_000)
        with asking(page, TICKETS, "--pairs", Path(work, "answers.csv"), "--model", model):
            page.click("#views a[href=editor]")
            page.locator(".node:not(.group)", has_text="billing").click()
            page.locator(".item", has_text="invoice").first.wait_for()
            page.locator(".item .tick").nth(1).click()
            page.mouse.move(0, 0)
            picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=20).save(sys.argv[1], optimize=True)


if __name__ == "__main__":
    main()
