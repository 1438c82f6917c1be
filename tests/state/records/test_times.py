import pytest

from cruxd.state.records.times import Ambiguous, format_time, parse_time


@pytest.mark.parametrize(
    "text",
    [
        "2026-06-10 10:00 BST",
        "June 10, 2026 5:00 AM ET",
        "2026-06-10 11:00 Europe/Berlin",
        "2026-06-10 06:00 America/Argentina/Buenos_Aires",
        "2026-06-10T11:00:00+02:00[Europe/Berlin]",
        "2026-06-10T04:00:00\u221205:00",
        "2026-06-10T04:00:00-05:00Z",
        "2026-06-10 11:00:00.5 +0200 CEST m=+0.25",
        "2026-06-10 12:00:00 +0300 +03",
        "Wed Jun 10 2026 11:00:00 GMT+0200 (Central European Summer Time)",
        "10 Jun 2026 11:00 UTC +2",
        "2026-06-10T09:00:00ZZ",
    ],
)
def test_a_zone_is_read_however_a_program_prints_it(text):
    assert format_time(parse_time(text)) == "2026-06-10T09:00:00Z"


@pytest.mark.parametrize("zone", ["+24", "-2400", "+99:00", "UTC+25", "IST", "Mars/Olympus"])
def test_an_impossible_or_doubtful_zone_is_refused(zone):
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(f"Jan 31 2027 10:00 {zone}")


@pytest.mark.parametrize(
    "text", ["05/11/2025", "Wednesday, 05/11/2025 09:00", "09:00 5.11.25", "5. 11. 2025"]
)
def test_a_date_with_two_readings_is_refused_wherever_it_stands(text):
    with pytest.raises(Ambiguous):
        parse_time(text)
