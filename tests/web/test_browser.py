import re
import shutil
import threading
from collections import Counter
from contextlib import asynccontextmanager
from html import unescape
from urllib.parse import urljoin, urlsplit

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import async_playwright, expect

from cruxd.state import meta, models, prices
from cruxd.state.files import open_for_writing
from cruxd.state.models import Identity
from cruxd.state.records.times import HOUR
from cruxd.state.records.world import Quote
from cruxd.web import listing, summaries
from cruxd.web.pages import scoreboard
from cruxd.web.server import serving
from cruxd.web.static_site import publish
from tests.support import site_data
from tests.support.site_client import client_of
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
            await expect(page.locator("#connection")).to_have_text("Not live")
            assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
            assert not await page.locator("img").count()
        await expect(page.locator("h1")).to_have_text(f"Is it {site_data.MARKUP}?")
        await expect(page.locator(".u-legend")).to_contain_text(f"North {site_data.MARKUP}")


async def test_on_a_phone_the_ranking_is_on_the_first_screen_and_names_stay_in_sight(page, db):
    await page.set_viewport_size({"width": 390, "height": 664})
    async with serving(db.path, "127.0.0.1:0") as url:
        await page.goto(url)
        await expect(page.locator(".ranking .score").first).to_be_in_viewport(ratio=1)
        await expect(page.locator("#example canvas")).to_be_visible()
        tops = "links => links.map(link => link.offsetTop)"
        rows = Counter(await page.locator(".masthead nav a").evaluate_all(tops))
        assert list(rows.values()) == [3, 4]

        await page.locator("#figures-closed summary").click()
        table = page.locator("#figures-closed .scroll")
        await table.scroll_into_view_if_needed()
        await expect(table.locator("td").first).to_be_in_viewport(ratio=0.9)  # the score
        assert await table.evaluate("box => (box.scrollLeft = box.scrollWidth, box.scrollLeft)")
        await expect(table.locator("tbody th").first).to_be_in_viewport(ratio=0.9)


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


@pytest.mark.parametrize("opened", ["before", "meanwhile"])
async def test_a_page_fills_in_by_itself_when_a_slow_ranking_is_ready(
    page, db, monkeypatch, opened
):
    release, ranked = threading.Event(), scoreboard._ranked
    monkeypatch.setattr(summaries, "_QUICK_SECONDS", -1)
    async with serving(db.path, "127.0.0.1:0") as url:
        if opened == "before":
            await page.goto(url)
        monkeypatch.setattr(scoreboard, "_ranked", lambda *args: release.wait(30) and ranked(*args))
        site_data.finish_every_board(db)
        if opened == "meanwhile":
            await page.goto(url)
        await expect(page.locator("#live")).to_contain_text(re.compile("being (added|worked out)"))
        release.set()
        await expect(page.locator("#board-open")).to_be_visible()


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


async def test_only_a_live_run_whose_daemon_reports_looks_live(page, tmp_path):
    light = page.locator("#connection")
    with open_for_writing(tmp_path / "live.db", "live") as db:
        meta.put(db, "clock", meta.now(db))
        async with serving(db.path, "127.0.0.1:0") as url:
            await page.goto(url)
            await expect(light).to_have_text("Live")
            await expect(light).to_have_class("on")
        meta.put(db, "clock", meta.now(db) - HOUR)
        async with serving(db.path, urlsplit(url).netloc):
            await expect(light).to_have_text("Not live")
            await expect(light).to_have_class("idle")


async def test_a_page_stops_saying_running_when_its_daemon_goes(page, db):
    async with serving(db.path, "127.0.0.1:0") as url:
        await page.goto(f"{url}operations")
        await expect(page.locator("#state")).to_have_text("Running")
    await expect(page.locator("#state")).to_have_text("Not answering")


async def test_a_chart_zooms_by_touch_and_shows_all_after_a_redraw(page, db):
    screen = await page.context.new_cdp_session(page)
    show_all = page.get_by_role("button", name="Show all")

    async def touch(*moves):
        """Each move gives the fingers' places, as shares of the plot's width."""
        await page.locator(".u-over").scroll_into_view_if_needed()
        box = await page.locator(".u-over").bounding_box()
        for kind, places in zip(("Start", "Move", "End"), (*moves, ()), strict=True):
            points = [
                {"id": n, "x": box["x"] + place * box["width"], "y": box["y"] + 99}
                for n, place in enumerate(places)
            ]
            event = {"type": f"touch{kind}", "touchPoints": points}
            await screen.send("Input.dispatchTouchEvent", event)

    async with serving(db.path, "127.0.0.1:0") as url:
        await page.goto(f"{url}windows/3")
        for gesture, theme in ((([0.2], [0.5]), "dark"), (([0.4, 0.6], [0.2, 0.8]), "light")):
            await expect(show_all).to_be_hidden()
            await touch(*gesture)
            await expect(show_all).to_be_visible()
            before = await page.locator("canvas").element_handle()
            await page.emulate_media(color_scheme=theme)
            await page.wait_for_function("canvas => !canvas.isConnected", arg=before)
            await show_all.click()
        await expect(show_all).to_be_hidden()


async def test_thirty_models_have_thirty_colours(page, db):
    for number in range(26):
        models.register(db, Identity(f"m{number}", "vllm", "m"), ["generator"], None, FINAL)
    async with serving(db.path, "127.0.0.1:0") as url:
        await page.goto(f"{url}models")
        colours = await page.locator(".model").evaluate_all(
            "all => all.map(each => getComputedStyle(each, '::before').backgroundColor)"
        )
    assert len(set(colours) - {"rgba(0, 0, 0, 0)"}) == 30


@asynccontextmanager
async def published(db, folder):
    publish(db, folder)
    app = web.Application()
    app.router.add_static("/lab/bench", folder)
    async with TestServer(app) as host:
        yield str(host.make_url("/lab/bench/"))


def rows_in(html):
    """The windows and cruxes that a page links to, in order."""
    return re.findall(r'href="[./]*windows/(\d+)(?:\.html)?(#crux-\d+)?"', html)


async def test_every_link_gives_the_same_rows_published_as_served(page, db, tmp_path):
    site_data.finish_every_board(db)
    site_data.assess(db)
    out = tmp_path / "site"
    async with published(db, out) as host, client_of(db.path) as site:
        links = {
            urljoin(file.relative_to(out).as_posix(), unescape(link))
            for file in out.rglob("*.html")
            for link in re.findall(r'href="([\w./-]+\.html[^"#]*)', file.read_text())
        }
        for board in ("open", "categorical"):
            assert any(f"board={board}" in link for link in links)
        typed = ["cruxes.html?q=“Élise”, toll.&utm_source=x", "cruxes.html?after=5&board=closed"]
        for link in [*links, *typed, "windows.html?order=best", "inferability.html?status=L1"]:
            served = await site.get("/" + link.replace("index.html", "").replace(".html", ""))
            assert served.status == 200, link
            if "?" in link:
                await page.goto(host + link)
                await expect(page.locator("#count")).to_contain_text("found")
            shown = await page.content() if "?" in link else (out / link).read_text()
            assert rows_in(shown) == rows_in(await served.text()), link


async def test_back_keeps_the_rows_that_were_shown(page, db, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    async with published(db, tmp_path / "site") as host:
        await page.goto(f"{host}cruxes.html?order=id")
        await page.get_by_role("button", name="Show more").click()
        await page.locator("#rows .lead > a").last.click()
        await expect(page.locator("canvas")).to_be_visible()
        await page.go_back()
        await expect(page.locator("#count")).to_have_text("7 found")
        await expect(page.locator("#rows tbody tr")).to_have_count(6)


async def test_a_published_site_is_searched_and_drawn_under_a_sub_path(page, db, tmp_path):
    async with published(db, tmp_path / "site") as host:
        await page.goto(f"{host}cruxes.html?order=worst")
        await expect(page.locator("#rows .model")).to_have_text(["dull", "sharp"])
        await page.get_by_role("searchbox").fill("élise arden")
        await page.keyboard.press("Enter")
        await expect(page.locator("#count")).to_have_text("1 found")
        await page.get_by_role("link", name="Does Élise sign").click()
        await expect(page.locator("canvas")).to_be_visible()
        await page.get_by_role("link", name="Scoreboard").click()
        await expect(page.locator(".ranking .rank")).to_have_text(["1\N{EN DASH}3 tied"] * 3)
