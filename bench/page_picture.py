"""Take the README's picture of the page, after answering on the demo's tickets.

python bench/page_picture.py docs/page.png [--dark]
"""

import argparse
import io
import os
import shutil
import tempfile
from pathlib import Path

from browsing import answer, asking, browser_page, caught_up
from PIL import Image
from runner import read_rows

TICKETS = Path(__file__).parent.parent.resolve() / "demo/tickets.csv"
STRIDE = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=lambda path: Path(path).resolve())
    parser.add_argument("--dark", action="store_true")
    args = parser.parse_args()
    label_of = {row["text"]: row["label"] for row in read_rows(TICKETS)}
    with tempfile.TemporaryDirectory() as work, browser_page() as page:
        shutil.copy(TICKETS, work)
        os.chdir(work)
        page.emulate_media(color_scheme="dark" if args.dark else "light")
        page.set_viewport_size({"width": 1200, "height": 710})
        with asking(page, TICKETS.name, "--pairs", "answers.csv", "--by", "demo"):
            answered = 0
            while not caught_up(page, answered):
                for _ in range(STRIDE):
                    answer(page, label_of)
                answered += STRIDE
            page.locator("#advice.done").wait_for()
            page.locator("#topics summary").first.click()
            page.mouse.move(0, 0)
            picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=20).save(args.output, optimize=True)


if __name__ == "__main__":
    main()
