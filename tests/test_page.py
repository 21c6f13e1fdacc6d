"""The real page, in headless Chromium, on a phone and on a desktop."""

import csv
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from pillow_heif import from_pillow
from playwright.sync_api import expect, sync_playwright

from leafwise.images.background import synthetic_background

SCREENS = {
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    names = os.environ.get("LEAFWISE_BROWSER", ""), "chromium", "chromium-browser", "google-chrome"
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no Chromium on PATH, or in LEAFWISE_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def site(serving, odd_model, tmp_path_factory):
    kept = tmp_path_factory.mktemp("kept")
    with serving(odd_model, "builtin", collect=kept) as server:
        yield server.links[0], kept


@pytest.fixture(params=SCREENS)
def page(request, browser, site):
    """Fails on any script error, request to elsewhere, or page wider than its screen."""
    with browser.new_context(locale="en-GB", **SCREENS[request.param]) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on(
            "request",
            lambda sent: sent.url.startswith((site[0], "data:", "blob:")) or faults.append(sent.url),
        )
        page.goto(site[0])
        page.wait_for_selector("body.ready")
        yield page
        assert not faults
        assert (
            page.evaluate("document.documentElement.scrollWidth")
            <= SCREENS[request.param]["viewport"]["width"]
        )


def file(name, picture, kind="JPEG"):
    stream = io.BytesIO()
    (from_pillow(picture) if kind == "HEIF" else picture).save(stream, format=kind, quality=95)
    return {"name": name, "mimeType": "application/octet-stream", "buffer": stream.getvalue()}


def choose(page, *files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose photos").press("Enter")
    chooser.value.set_files(list(files))


BROKEN = {"name": "=broken.jpg", "mimeType": "image/jpeg", "buffer": b"no picture"}


def test_an_answer_with_advice_in_two_languages_and_its_correction(page, leaf, site):
    choose(page, file("<b>.heic", leaf, "HEIF"))
    expect(page.locator("#answer")).to_have_text("<script>")
    expect(page.locator("#answer")).to_be_focused()
    expect(page.locator(".advice")).to_have_text("<img src=x>\nCall us")
    page.get_by_role("button", name="Heat map").click()
    assert (
        page.get_by_alt_text("Heat map").evaluate("own => own.decode().then(() => own.naturalWidth)") == 256
    )

    page.get_by_role("button", name="No, correct it").click()
    page.locator("#label").select_option("mildew")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#kept")).to_contain_text("Kept as: mildew")
    assert len(list(site[1].glob("odd/mildew/*.jpg"))) == 1

    page.get_by_role("button", name="中文").click()
    expect(page.locator(".advice")).to_have_text("请来电")
    page.reload()
    page.get_by_role("button", name="关于模型").click()
    expect(page.get_by_role("dialog")).to_contain_text("<script>")


def test_what_is_no_leaf_or_no_picture_gets_no_name(page):
    choose(page, file("soil.jpg", Image.fromarray(synthetic_background(256, 256, np.random.default_rng(0)))))
    expect(page.locator(".verdict")).to_contain_text("Fill the frame with one sharp leaf")
    expect(page.locator("#answer")).to_have_text("Not recognised")
    choose(page, BROKEN)
    expect(page.locator(".verdict")).to_contain_text("not a picture")


def test_a_batch_is_sorted_saved_and_pooled(page, leaves):
    photos = [*sorted(leaves.glob("test/rust/*"))[:3], *sorted(leaves.glob("test/healthy/*"))[:2]]
    choose(
        page, *({"name": p.name, "mimeType": "image/jpeg", "buffer": p.read_bytes()} for p in photos), BROKEN
    )
    expect(page.locator("#tally")).to_have_text("6 photos")
    page.get_by_role("button", name="Photo", exact=True).click()
    assert page.locator("tbody td:first-child").all_inner_texts() == [
        "=broken.jpg",
        *sorted(p.name for p in photos),
    ]
    with page.expect_download() as download:
        page.get_by_role("button", name="Save CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert (rows[0]["path"], rows[0]["status"], rows[-1]["label"]) == ("'=broken.jpg", "error", "<script>")
    page.get_by_role("button", name="One plant?").click()
    expect(page.locator("#answer")).to_have_text("<script>")
    expect(page.locator("#confirm")).to_have_count(0)


def test_a_large_photo_is_shrunk_and_a_failed_upload_is_tried_again(page, leaf):
    large, tries = file("large.jpg", leaf.resize((3000, 3000))), []

    def first_fails(route):
        tries.append(route)
        route.abort() if len(tries) == 1 else route.continue_()

    page.route("**/api/diagnose", first_fails)
    page.evaluate("""() => {
        const [send, sizes] = [fetch, (window.sizes = [])];
        window.fetch = (path, options) => (sizes.push(options.body.get("files").size), send(path, options));
    }""")
    page.evaluate(
        """(bytes) => {
            const dataTransfer = new DataTransfer();
            const content = Uint8Array.from(bytes, (own) => own.charCodeAt());
            dataTransfer.items.add(new File([content], "large.jpg"));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        large["buffer"].decode("latin-1"),
    )
    expect(page.locator("#answer")).to_have_text("<script>")
    assert len(tries) == 2 and max(page.evaluate("sizes")) < len(large["buffer"]) / 3


def test_a_model_that_measures_shows_lesions_percent_and_grade(page, real_data):
    page.locator("#model").select_option("builtin")
    page.locator("#crop").select_option("coffee")
    page.locator("#files").set_input_files(min(real_data.glob("coffee/test/rust/*")))
    expect(page.locator("#answer")).to_have_text("Coffee leaf rust")
    expect(page.locator(".figures")).to_contain_text("%Diseased")
    page.get_by_role("button", name="Lesions").click()
    expect(page.get_by_alt_text("Lesions")).to_be_visible()
