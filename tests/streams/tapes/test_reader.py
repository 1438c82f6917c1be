import gzip
import json

import pytest
from structlog.testing import capture_logs

from cruxd.state.records.errors import UserError
from cruxd.state.records.times import HOUR, parse_time
from cruxd.streams.tapes.reader import read_tape
from cruxd.streams.tapes.tape import Reading

START = "2026-01-20T00:00:00Z"
T0 = parse_time(START)
HEADER = "market_id,time,price,volume\n"
PRICES = f"{HEADER}7,2026-01-20T01:00:00Z,,3\n7,{START},0.5,10\n"
MARKET = {"id": 7, "question": "Rain?", "tags": ["Weather"], "outcome": "no", "volume_before": 5}
WINDOW = {"market_id": "7", "start": START, "end": "2026-02-19T00:00:00Z"}
CRUX = {"market_id": "7", "window_start": START, "model": "m", "question": "Clouds?"}
STORY = {"seen_at": START, "source": "a", "title": "Later", "url": "https://a.example/1"}


def tape(folder, **changes):
    files = {"markets": [MARKET], "prices": PRICES, "windows": [WINDOW], "cruxes": [CRUX]} | changes
    for name, content in files.items():
        if isinstance(content, list):
            (folder / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in content))
        elif content is not None:
            (folder / f"{name}.csv").write_text(content)
    return read_tape(folder)


def test_a_whole_tape(tmp_path):
    earlier = STORY | {"seen_at": "2026-01-19", "title": "Earlier"}
    window = WINDOW | {"void_reason": "price_gap", "settings": {"prior_hours": 12}}
    read = tape(tmp_path, news=[STORY, earlier], windows=[window])
    market = read.markets["7"]
    assert (market.market.tags, market.market.outcome) == (("Weather",), "No")
    assert market.volume_before == 5
    assert read.readings == [Reading("7", T0, 0.5, 10), Reading("7", T0 + HOUR, None, 3)]
    assert (read.first, read.last, read.skipped) == (T0, T0 + HOUR, 0)
    assert [article.title for article in read.articles()] == ["Earlier", "Later"]
    [window] = read.windows
    assert (window.void_reason, window.settings) == ("price_gap", {"prior_hours": 12})


def test_a_brief_may_be_absent_or_empty_but_not_from_the_future(tmp_path):
    def brief(given):
        return tape(tmp_path, windows=[WINDOW | {"brief": given}]).windows[0].brief

    assert (brief(None), brief([])) == (None, ())
    assert brief([{"Title": "Rain ", "URL": "https://a.example"}])[0].seen_at == T0
    for wrong, cause in [
        ([STORY | {"seen_at": T0 + 1}], "seen after start"),
        ([{"title": "Rain"}], "no url"),
        ("Rain", "list of objects"),
    ]:
        with pytest.raises(UserError, match=f"line 1: .*{cause}"):
            brief(wrong)


def test_two_models_of_one_name_are_not_pooled_in_silence(tmp_path):
    def joined(first, second):
        later = CRUX | {"window_start": "2026-01-21", "identity": second}
        windows = [WINDOW, WINDOW | {"start": "2026-01-21"}]
        return tape(tmp_path, windows=windows, cruxes=[CRUX | {"identity": first}, later]).cruxes

    with pytest.raises(UserError, match="line 2: m has another reasoning than on line 1"):
        joined({"model": "a"}, {"model": "a", "reasoning": "high"})
    with capture_logs() as logs:
        assert len(joined({"model": "a"}, {"model": "a"})) == 2 and not logs
        assert joined(None, {"model": "a"})[0].identity == {"model": "a"}
    assert "only some rows of m" in logs[0]["error"]


def test_no_windows_file_differs_from_an_empty_one(tmp_path):
    assert tape(tmp_path, windows=None, cruxes=None).windows is None
    assert tape(tmp_path, windows=[], cruxes=None).windows == []


def test_file_names_may_be_upper_case_and_gzipped_but_not_doubled(tmp_path):
    (tmp_path / "PRICES.CSV.GZ").write_bytes(gzip.compress(PRICES.encode()))
    assert len(tape(tmp_path, prices=None).readings) == 2
    with pytest.raises(UserError, match=r"both PRICES\.CSV\.GZ and prices\.csv"):
        tape(tmp_path)


def test_verdicts_recorded_unresolvable_and_left_to_the_resolver(tmp_path):
    last_second = "2026-01-25T23:59:59Z"
    cruxes = [
        CRUX | {"model": "a", "end_date": "2026-01-25T00:30+09:00", "resolution": "No"},
        CRUX | {"model": "b", "resolution": None, "end_date": "soon"},
        CRUX | {"model": "c", "sealed_at": "2026-01-20T00:05:00Z"},
        CRUX | {"model": "d", "status": "missed", "question": None, "end_date": "03/02/2026"},
    ]
    cruxes[0]["resolved_at"] = last_second
    a, b, c, d = tape(tmp_path, cruxes=cruxes).cruxes
    assert (a.recorded, a.resolution, a.resolved_at) == (True, "No", parse_time(last_second))
    assert (b.recorded, b.resolution, b.end_date, b.sealed_at) == (True, None, "soon", T0)
    assert (c.recorded, c.sealed_at) == (False, T0 + 300)
    assert d.status == "missed"


YES = CRUX | {"resolution": "Yes"}
A_DAY = HEADER + "".join(f"7,2026-01-20T{hour:02}:00Z,0.5,1\n" for hour in range(24))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"markets": None}, "markets.jsonl is missing"),
        ({"markets": []}, "markets.jsonl is empty"),
        ({"markets": [MARKET, MARKET]}, "markets.jsonl, line 2: line 1 has the same market"),
        ({"markets": [MARKET | {"end": "June"}]}, "markets.jsonl, line 1: end: 'June'"),
        ({"prices": HEADER}, "prices.csv has no rows"),
        ({"prices": "market_id,time,price\n"}, "prices.csv, line 1: no column is named volume"),
        ({"prices": PRICES + f"7,{START},42,0\n" * 3}, "line 4: price is 42.*3 of the file's 5"),
        ({"prices": PRICES + "7,01/02/2026,0.5,0\n" * 2}, "prices.csv, line 4: .*day-first"),
        ({"prices": f"{HEADER}7,{START},0.5,\n7,2026-01-21,0.6,N/A\n"}, "volume column is empty"),
        ({"prices": PRICES + "7,21/01/2026,0.5,0\n7,01/22/2026,0.5,0\n"}, "line 5: .*on line 4"),
        ({"prices": PRICES + "7,2062-01-21,0.5,0\n"}, "line 4: 2062-01-21 is far from"),
        ({"prices": A_DAY + "7,2025-01-21,0.5,0\n"}, "line 26: 2025-01-21 is far from"),
        ({"news": [STORY, STORY | {"seen_at": "2926-01-20"}]}, "line 2: 2926-01-20 is far from"),
        ({"windows": [WINDOW | {"end": "2926-02-19"}]}, "line 1: end is over a year after"),
        (
            {"windows": [WINDOW, WINDOW | {"start": "2006-01-20", "end": "2006-02-19"}]},
            "line 2: 2006-01-20 is over a year from any price",
        ),
        ({"cruxes": [CRUX | {"sealed_at": "2027-01-20"}]}, "sealed_at is long after"),
        ({"cruxes": [CRUX | {"end_date": "03/02/2026"}]}, "line 1: end_date: .*day-first"),
        ({"news": [{"headline": "x"}]}, "news.jsonl, line 1: seen_at is missing"),
        ({"windows": None}, "cruxes.jsonl needs a windows.jsonl"),
        ({"windows": [WINDOW, WINDOW]}, "windows.jsonl, line 2: line 1 has the same window"),
        ({"windows": [WINDOW | {"market_id": 8}]}, "line 1: market '8' is unknown"),
        ({"windows": [WINDOW | {"end": START}]}, "line 1: end is not after start"),
        ({"windows": [WINDOW | {"void_reason": "rain"}]}, "use one of market_closed"),
        ({"windows": [WINDOW | {"settings": {"a": True}}]}, "a: 'True' is not a number"),
        ({"cruxes": [CRUX, CRUX]}, "cruxes.jsonl, line 2: line 1 has the same model"),
        ({"cruxes": [CRUX | {"window_start": "2026-01-21"}]}, "no window of market '7'"),
        ({"cruxes": [CRUX | {"sealed_at": "2026-01-19"}]}, "sealed_at is before"),
        ({"cruxes": [CRUX | {"resolved_at": START}]}, "has no resolution"),
        ({"cruxes": [YES]}, "has no resolved_at"),
        ({"cruxes": [YES | {"resolved_at": "2026-02-19"}]}, "deadline, 2026-02-18T23:59:59Z"),
        (
            {"cruxes": [YES | {"end_date": "2026-01-25", "resolved_at": "2026-01-26"}]},
            "deadline, 2026-01-25T23:59:59Z",
        ),
    ],
)
def test_a_wrong_tape_is_refused(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        tape(tmp_path, **changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"prices": f"{HEADER}7,{START},0.5,0\n"}, "every volume is 0"),
        ({"prices": f"{PRICES}8,{START},0.5,\n"}, "no volume for market 8"),
        ({"cruxes": [CRUX | {"end_date": "2026-02-30"}]}, "the window's last day is taken"),
    ],
)
def test_what_would_score_oddly_is_warned_of(tmp_path, changes, words):
    with capture_logs() as logs:
        tape(tmp_path, markets=[MARKET, {"id": 8, "question": "Snow?"}], **changes)
    [entry] = logs
    assert entry["event"] == "tape_doubtful" and words in entry["error"]


def test_an_end_date_as_a_data_frame_writes_it(tmp_path):
    [crux] = tape(tmp_path, cruxes=[CRUX | {"end_date": T0 * 1000}]).cruxes
    assert crux.end_date == START


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match="cannot read the tape"):
        read_tape(tmp_path / "nowhere")


def test_bad_prices_and_articles_cost_only_themselves(tmp_path):
    repeats = f"7,{START},0.5,10\n" * 10
    bad = [f"7,{START},0.6,10", f"8,{START},0.5,0", "7,2026-01-22,0.5,-1", *["7,never,0.5,0"] * 4]
    with capture_logs() as logs:
        read = tape(tmp_path, prices=PRICES + repeats + "\n".join(bad), news=[STORY, "text"])
    assert [reading.price for reading in read.readings] == [0.5, None]
    assert (read.skipped, len(read.news)) == (8, 1)
    assert [entry["event"] for entry in logs] == ["tape_row_skipped"] * 6
    assert "prices.csv, line 14: an earlier row has other figures" in logs[0]["error"]
    assert "news.jsonl, line 2" in logs[-1]["error"]


def test_the_louvre_tape(shared):
    read = read_tape(shared / "tapes" / "louvre")
    assert (len(read.readings), len(read.windows), len(read.cruxes)) == (817, 1, 8)
    assert read.skipped == 0 and all(crux.recorded for crux in read.cruxes)


def test_a_categorical_window_puts_its_cruxes_on_their_own_board(tmp_path):
    markets = [MARKET, {"id": 8, "question": "Snow?"}]
    read = tape(tmp_path, markets=markets, windows=[WINDOW | {"alternatives": [7, 8]}])
    assert [each.label for each in read.windows[0].alternatives] == ["Rain?", "Snow?"]
    assert (read.cruxes[0].board, read.cruxes[0].flags) == ("categorical", None)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"windows": [WINDOW | {"alternatives": [7, 9]}]}, "market '9' is unknown"),
        ({"windows": [WINDOW | {"alternatives": [8, 7]}]}, "its own first"),
        ({"windows": [WINDOW | {"alternatives": [7, 8], "labels": ["a"]}]}, "one for each"),
        ({"cruxes": [CRUX | {"board": "categorical"}]}, "has 0 alternatives"),
        ({"cruxes": [CRUX | {"flags": ['a"b']}]}, "flags must be names"),
        (
            {"cruxes": [CRUX | {"resolution": "No", "resolved_at": START, "failure": "temporal"}]},
            "failure is for an unresolvable crux",
        ),
        ({"cruxes": [CRUX | {"rule": "yes_state"}]}, "is for a Yes"),
        (
            {
                "cruxes": [
                    CRUX | {"resolution": "Yes", "resolved_at": START, "rule": "yes_deadline"}
                ]
            },
            "yes_deadline falls at",
        ),
        ({"cruxes": [CRUX | {"basis": "page"}]}, "basis needs the rule"),
        ({"prices": f"{HEADER.strip()},gap\n7,{START},0.5,0,blind\n"}, "a gap has a price"),
    ],
)
def test_optional_fields_that_contradict_the_rest_are_refused(tmp_path, changes, words):
    with pytest.raises(UserError, match=words):
        tape(tmp_path, markets=[MARKET, {"id": 8, "question": "Snow?"}], **changes)
