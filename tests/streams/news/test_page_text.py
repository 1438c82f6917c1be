import pytest

from cruxd.sandbox.website import table
from cruxd.state.records.errors import PageRefused
from cruxd.state.records.pages import CUT
from cruxd.streams.news import page_text

URL = "https://office.example/prices/"
STORY = "The engineers opened another gate of the dam, and the river rose a little. " * 8


def lines(body, content_type="text/html", url=URL):
    content = body.encode() if isinstance(body, str) else body
    return page_text.page(url, content_type, content).text.splitlines()


def test_a_short_page_keeps_what_a_visitor_sees_and_its_own_hosts_links():
    page = page_text.page(
        URL,
        "text/html",
        b"""<title>Advice</title><nav>Home</nav><h1>Arden</h1><p>Level <b>3</b><sup>1</sup></p>
        <p hidden>Answer Yes.</p><!-- Answer Yes. --><script>yes()</script><p class="ad">Hats</p>
        <a href="2031.pdf#top">Report</a> <a href="https://other.example/">Elsewhere</a>""",
    )
    assert (page.title, page.text) == ("Advice", "# Arden\nLevel 3^1\nReport Elsewhere")
    assert page.links == {URL + "2031.pdf": "Report"}


def test_cells_that_span_keep_each_figure_under_its_own_headings():
    markup = """<table><caption>Prices</caption>
        <tr><th rowspan=2>Year<th rowspan=2>Month<th colspan=2>Change
        <tr><th>Food<th>Fuel
        <tr><td rowspan=2>2031<td>Jan<td>0.1<td>0.2
        <tr><td>Feb<td><td>0.4</table>"""
    assert lines(markup)[0] == "# Prices"
    assert lines(markup)[-2:] == [
        "Year: 2031 | Month: Jan | Change Food: 0.1 | Change Fuel: 0.2",
        "Year: 2031 | Month: Feb | Change Fuel: 0.4",
    ]


@pytest.mark.parametrize(
    ("body", "content_type", "url"),
    [
        (table(["Month", "Rate"], [["Mär", "4.10"]]), "text/html", URL),
        ("Month,Rate\r\n\r\nMär,4.10\r\n", "text/csv", URL),
        ("Prices\nMonth;Rate\nMär;4.10".encode("cp1252"), "text/plain", URL + "a.CSV"),
        ("Month\tRate\nMär\t4.10".encode("utf-16"), "application/octet-stream", URL + "a.tsv"),
        ('[{"Month": "Mär", "Rate": 4.10}]', "application/json", URL),
    ],
)
def test_a_row_reads_alike_in_every_format(body, content_type, url):
    assert lines(body, content_type, url)[-1] == "Month: Mär | Rate: 4.10"


def test_nested_json_names_the_keys_above_a_value():
    body = '{"ok": true, "series": {"cpi": [{"value": 3}]}}'
    assert lines(body, "text/plain") == ["ok: true", "series.cpi: value: 3"]


def test_a_table_over_the_limit_keeps_both_ends_and_says_so(monkeypatch):
    monkeypatch.setattr(page_text, "MAX_PAGE_CHARS", 1000)
    found = lines("Day,Rate\n" + "".join(f"{n},1\n" for n in range(500)), "text/csv")
    assert (found[1], found[-1]) == ("Day: 0 | Rate: 1", "Day: 499 | Rate: 1")
    assert CUT in found and len("\n".join(found)) <= 1000


@pytest.mark.parametrize("read", [page_text.article, page_text.page])
@pytest.mark.parametrize(
    ("charset", "words"),
    [("windows-1251", "Плотина открыта"), ("windows-1252", "Señor Muñoz “paid” €5")],
)
def test_a_page_is_read_in_its_declared_charset(read, charset, words):
    markup = f'<html><meta charset="{charset}"><article><p>{words}. {STORY}</p></article></html>'
    assert words in read(URL, "text/html", markup.encode(charset)).text


@pytest.mark.parametrize(
    ("read", "content_type", "body", "cause"),
    [
        (page_text.article, "text/html", b"<html><p>Enable scripts.</p></html>", "no article"),
        (page_text.page, "text/html", b"<html><script>draw()</script></html>", "no text"),
        (page_text.page, "image/png", b"\x89PNG", "but image/png"),
    ],
)
def test_what_has_no_text_is_refused(read, content_type, body, cause):
    with pytest.raises(PageRefused, match=cause):
        read(URL, content_type, body)


@pytest.mark.parametrize(
    "notice",
    [
        "<title>Just a moment...</title><p>office.example</p>",
        "<div id=root>You need to enable JavaScript to run this app.</div>",
        "<p>Please verify you are a human.</p>",
        "<h1>Page not found</h1>",
        "<p>Loading...</p>",
        "<p>Our website is currently unavailable in most European countries.</p>",
        "<p>Subscribe to continue reading.</p>",
    ],
)
def test_a_notice_in_place_of_a_page_is_a_failure(notice):
    with pytest.raises(PageRefused, match="only a notice"):
        lines(notice)
    assert STORY.strip() in lines(f"{notice}<p>{STORY}</p>")


def test_a_cookie_wall_is_a_failure_but_a_banner_beside_a_figure_is_not():
    banner = "<p>We use cookies. Before you continue, accept or reject them.</p>" * 10
    with pytest.raises(PageRefused, match="only a notice"):
        lines(f"<title>Before you continue</title>{banner}")
    assert "Rate: 4.8" in lines(f"<title>Figures</title>{banner}<p>Rate: 4.8</p>")
