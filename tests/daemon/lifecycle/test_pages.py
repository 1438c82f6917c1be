import json

import pytest

from cruxd.daemon.lifecycle import page_readings
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.publisher import Canned
from cruxd.sandbox.website import table
from cruxd.state import exports
from cruxd.state.records.times import DAY, HOUR, format_time
from tests.support.judged_week import (
    CLOSING,
    EVENT,
    OPEN,
    after_a_search,
    blind,
    finding,
    judge,
    resolved,
    shown,
)
from tests.support.page_setup import LOOPBACK, open_site, pdf
from tests.support.tapes import FINAL, START

TRUSTING = LOOPBACK | {"trusted_hosts": ["127.0.0.1"]}
LOW, HIGH = (
    "Measure: Arden jobless rate | Percent: 4.8",
    "Measure: Arden jobless rate | Percent: 5.3",
)


def figures(rate, footer=""):
    prose = "".join(f"<p>Note {n} tells how the survey's sample is drawn.</p>" for n in range(200))
    rows = table(["Measure", "Percent"], [("Arden jobless rate", rate)])
    return f"<title>Labour figures</title>{prose}{rows}{prose}<p>{footer}</p>"


def reader(prompt):
    """Says Yes if any version shows the high rate, and else cites the newest as silence."""
    pages = [each for each in shown(prompt) if "text" in each]
    for page in pages:
        if HIGH in page["text"]:
            cited = [{"article_id": page["article_id"], "quote": HIGH}]
            return finding("yes", time=page["first_seen"][:10], citations=cited)
    cited = [{"article_id": page["article_id"], "quote": LOW} for page in pages[:1]]
    return finding("no_deadline", citations=cited)


@pytest.fixture
async def site(judged):
    async with open_site() as site:
        site.put("/jobs", figures(4.8))
        judged.questions["ada"] = f"Will {site.url}/jobs put the Arden jobless rate above 5%?"
        judged.host.add("judge", judge(after_a_search(reader), blind))
        yield site


async def open_and_read(judged):
    await judged.open()
    await judged.go_to(START + 120)


async def test_a_change_on_a_named_page_dates_the_event(judged, site):
    async with judged.running(pages=TRUSTING):
        await open_and_read(judged)
        await judged.go_to(EVENT - HOUR)
        assert judged.verdict() == OPEN and site.answered[-1] == ("/jobs", 304)
        site.put("/jobs", figures(5.3))
        await judged.go_to(EVENT)
        assert judged.verdict() == resolved("Yes", EVENT)
        site.put("/jobs", figures(5.3, "The Arden jobless rate is next due in April."))
        await judged.go_to(CLOSING, FINAL)
        known = await judged.ctx.archive.known_by("Labour figures", START, FINAL, 10)
        assert not any(site.url in each.url for each in (*known, *exports.news(judged.db)))
    assert judged.verdict() == resolved("Yes", EVENT) and judged.statuses() == ["final"]
    seen = judged.column("SELECT seen_at FROM page_versions ORDER BY article_id")
    assert seen[1:] == [format_time(EVENT), format_time(CLOSING)]
    assert judged.rows("SELECT named, versions, error FROM page_readings") == [
        {"named": 1, "versions": 3, "error": None}
    ]
    first, *later = judged.rows("SELECT article_id, revises FROM news WHERE origin = 'page'")
    assert {each["revises"] for each in later} == {first["article_id"]}


@pytest.mark.parametrize(
    ("settings", "first", "last", "outcome"),
    [
        (TRUSTING, 4.8, 4.8, ("No", "page", None)),
        (LOOPBACK, 4.8, 4.8, (None, None, "no_coverage")),
        (LOOPBACK, 4.8, 5.3, (None, None, "observability")),
        (TRUSTING, 5.3, 5.3, (None, None, "observability")),  # it was true before the crux
    ],
)
async def test_a_page_settles_alone_only_if_trusted(judged, site, settings, first, last, outcome):
    site.put("/jobs", figures(first))
    async with judged.running(pages=settings):
        await open_and_read(judged)
        site.put("/jobs", figures(last))
        await judged.go_to(EVENT)
        assert judged.verdict() == OPEN
        await judged.go_to(CLOSING)
    crux = judged.crux()
    assert (crux["resolution"], crux["basis"], crux["failure"]) == outcome


async def test_a_change_after_the_deadline_is_no_event(judged, site):
    def backdating(prompt):
        answer = json.loads(reader(prompt).text)
        return ModelResponse(json.dumps(answer | {"time": format_time(EVENT)}))

    judged.host.add("judge", judge(after_a_search(backdating), blind))
    async with judged.running(pages=TRUSTING):
        await open_and_read(judged)
        site.put("/jobs", figures(5.3))
        await judged.go_to(CLOSING)
    assert judged.crux()["failure"] == "observability"


@pytest.mark.parametrize("returns", [True, False])
async def test_a_failing_page_holds_only_its_own_crux_and_is_never_silence(judged, site, returns):
    async with judged.running(pages=TRUSTING):
        await open_and_read(judged)
        site.pages["/jobs"] = Canned(status=500)
        await judged.go_to(CLOSING)
        paid = judged.calls("close")
        await judged.go_to(CLOSING + HOUR)
        assert judged.verdict() == OPEN != judged.verdict("bo") and judged.calls("close") == paid
        if returns:
            site.put("/jobs", figures(4.8))
        await judged.go_to(CLOSING + 2 * DAY + 1)
    crux = judged.crux()
    assert (crux["basis"], crux["failure"]) == (
        ("page", None) if returns else (None, "no_coverage")
    )


async def test_the_resolver_reads_a_file_that_a_page_links_to_and_no_other(judged, site):
    said = "On 4 March 2031 the Arden jobless rate was put at 5.3 percent"
    site.put("/jobs", '<p>Releases</p><a href="/march.pdf">Jobless rate, March</a>')
    site.put("/march.pdf", pdf([said]), "application/pdf")

    def follower(prompt):
        if "Pages that the crux names" not in prompt.said[0]:
            return finding("unresolvable", failure="no_coverage")
        if len(prompt.tool_results) == 1:
            urls = (f"{site.url}/{name}" for name in ("unlisted", "march.pdf"))
            return ModelResponse(tool_calls=[("read_page", {"url": url}) for url in urls])
        cited = [{"article_id": shown(prompt)[-1]["article_id"], "quote": said}]
        return finding("yes", time="2031-03-04", citations=cited)

    judged.host.add("judge", judge(after_a_search(follower), blind))
    async with judged.running(pages=TRUSTING):
        await open_and_read(judged)
        await judged.go_to(CLOSING)
    assert judged.verdict() == ("resolved", "Yes", "2031-03-04T23:59:59Z")
    assert {path for path, _ in site.answered} == {"/robots.txt", "/jobs", "/march.pdf"}


async def test_a_page_that_keeps_changing_waits_once_it_has_filled_its_day(
    judged, site, monkeypatch
):
    monkeypatch.setattr(page_readings, "_CHARACTERS_A_DAY", 1000)
    async with judged.running(pages=TRUSTING):
        await open_and_read(judged)
        site.put("/jobs", figures(5.3))
        await judged.go_to(START + 2 * HOUR, START + DAY + HOUR)
    assert judged.column("SELECT seen_at FROM page_versions")[1:] == [
        format_time(START + DAY + HOUR)
    ]


async def test_no_page_is_read_without_the_table(judged, site):
    await judged.run_week()
    assert not site.answered and judged.statuses() == ["final"]
