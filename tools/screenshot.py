"""Takes the README's picture of the page, with drawn leaves and a model trained on them.

python tools/screenshot.py
"""

import io
import queue
import shutil
import tempfile
import threading
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import leafwise
from leafwise.images.drawn import write_practice_leaves

scratch, started, shots = tempfile.TemporaryDirectory(), queue.Queue(), []
demo = Path(scratch.name)
write_practice_leaves(demo / "train", 50, 0)
write_practice_leaves(demo / "new", 1, 2)
leafwise.train(demo / "train", demo / "demo.leafwise", recipe="quick", lesions="builtin")
options = {"port": 0, "ready": started.put}
threading.Thread(target=leafwise.serve, args=[demo / "demo.leafwise"], kwargs=options, daemon=True).start()
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 390, "height": 844}, is_mobile=True, has_touch=True)
    page.goto(started.get().links[0])
    page.wait_for_selector("body.ready")
    shots.append(page.screenshot())
    page.set_input_files("#files", min(demo.glob("new/blight/*")))
    page.wait_for_selector(".figures")
    page.click("#view-overlay")
    shots.append(page.screenshot())
    page.click("#language")
    page.click("#view-heat_map")
    shots.append(page.screenshot())
sheet = Image.new("RGB", (410 * len(shots) - 20, 844), "white")
for number, shot in enumerate(shots):
    sheet.paste(Image.open(io.BytesIO(shot)), (410 * number, 0))
sheet.save(Path(__file__).parents[1] / "docs/page.webp", quality=88)
