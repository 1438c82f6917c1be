import shutil
from urllib.parse import urlsplit

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import async_playwright, expect

from cruxd.state import prices
from cruxd.state.records.world import Quote
from cruxd.web.server import serving
from cruxd.web.static_site import publish
from tests.support import site_data
from tests.support.tapes import FINAL

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH; .ci/run shows how to get it"),
    pytest.mark.asyncio(loop_scope="module"),
]
expect.set_options(timeout=30_000)

# How many of the chart's pixels have exactly the colour that the style sheet gives this name.
PAINTED = """name => {
    const wanted = getComputedStyle(document.documentElement).getPropertyValue(name);
    const [red, green, blue] = wanted.match(/\\w\\w/g).map(pair => parseInt(pair, 16));
    const canvas = document.querySelector("canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let count = 0;
    for (let n = 0; n < data.length; n += 4)
        count += data[n] === red && data[n + 1] === green && data[n + 2] === blue;
    return count;
}"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-background-networking"]
        yield await playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    """Fails its test on a script error, a breach of the policy, a dialog or an outside request."""
    page = await browser.new_page(timezone_id="Asia/Tokyo")
    faults, hosts = [], set()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda said: "net::ERR" in said.text or faults.append(said.text))
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield page
    await page.close()
    assert not faults and hosts == {"127.0.0.1"}


async def test_every_page_fits_a_phone_and_keeps_outside_text_as_text(page, db):
    await page.set_viewport_size({"width": 360, "height": 700})
    async with serving(db.path, "127.0.0.1:0") as url:
        for path in site_data.PAGES:
            assert (await page.goto(url + path)).ok
            await expect(page.locator("#connection")).to_have_text("Following")
            assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
            assert not await page.locator("img").count()
        await expect(page.locator("h1")).to_have_text(f"Is it {site_data.MARKUP}?")
        await expect(page.locator(".u-legend")).to_contain_text(f"North {site_data.MARKUP}")


async def test_a_window_changes_in_place_and_keeps_the_readers_place(page, db):
    async with serving(db.path, "127.0.0.1:0") as url:
        await page.goto(f"{url}windows/3")
        await page.evaluate("window.sameDocument = true")
        await page.locator("#crux-4 [data-zoom]").click()
        await page.locator("#about-5 summary").click()
        await expect(page.locator("#crux-5 .tag")).to_have_text("open")
        assert not await page.evaluate(PAINTED, "--c0")

        site_data.resolve_open_crux(db)
        prices.save_quotes(db, [Quote("m2", 0.875, FINAL)])
        await expect(page.locator("#crux-5")).to_contain_text("The vote was called off.")
        await expect(page.locator("#quote")).to_have_text("0.875")
        assert await page.evaluate(PAINTED, "--c0")  # its marker
        assert await page.evaluate("window.sameDocument")
        await expect(page.locator("#about-5")).to_have_attribute("open", "")
        await expect(page.locator("#about-5 summary")).to_be_focused()
        await expect(page.get_by_role("button", name="Show all")).to_be_visible()


async def test_a_page_catches_up_after_a_restart_and_keeps_what_was_typed(page, db):
    async with serving(db.path, "127.0.0.1:0") as url:
        await page.goto(f"{url}cruxes?status=open")
        await page.get_by_role("searchbox").fill("half a wor")
        await expect(page.locator("#count")).to_have_text("2 cruxes")
    await expect(page.locator("#connection")).to_have_text("Reconnecting")
    site_data.resolve_open_crux(db)
    async with serving(db.path, urlsplit(url).netloc):
        await expect(page.locator("#count")).to_have_text("1 crux")
        await expect(page.locator("#rows tbody tr")).to_have_count(1)
        await expect(page.get_by_role("searchbox")).to_have_value("half a wor")


async def test_the_chart_is_read_by_keyboard_in_utc_and_follows_the_theme(page, db):
    async with serving(db.path, "127.0.0.1:0") as url:
        await page.goto(f"{url}windows/1")
        for key in ("Tab", "Enter", "Tab", "ArrowLeft", "Shift+ArrowLeft"):
            await page.keyboard.press(key)
        await expect(page.locator(".u-legend")).to_contain_text("10 Mar 2031, 00:00")
        await expect(page.locator(".u-legend")).to_contain_text("Trusted0.600")
        light = await page.locator("body").evaluate("body => getComputedStyle(body).color")
        await page.emulate_media(color_scheme="dark")
        await expect(page.locator("body")).not_to_have_css("color", light)
        for _ in range(600):
            if await page.evaluate(PAINTED, "--c1"):
                return
            await page.wait_for_timeout(50)
        pytest.fail("the chart kept its light colours")


async def test_a_published_site_is_searched_and_drawn_under_a_sub_path(page, db, tmp_path):
    publish(db, tmp_path / "site")
    app = web.Application()
    app.router.add_static("/lab/bench", tmp_path / "site")
    async with TestServer(app) as host:
        await page.goto(str(host.make_url("/lab/bench/cruxes.html?order=worst")))
        await expect(page.locator("#rows .model")).to_have_text(["dull", "sharp"])
        await page.get_by_role("searchbox").fill("élise arden")
        await page.keyboard.press("Enter")
        await expect(page.locator("#count")).to_have_text("1 found")
        await page.get_by_role("link", name="Does Élise sign").click()
        await expect(page.locator("canvas")).to_be_visible()
        await page.get_by_role("link", name="Scoreboard").click()
        await expect(page.locator(".ranking .rank")).to_have_text(["1\N{EN DASH}3 tied"] * 3)
