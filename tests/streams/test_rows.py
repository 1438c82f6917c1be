import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.state.records.errors import UserError
from cruxd.streams.rows import MAX_LINE_CHARS, AmbiguousRow, BadRow, read_rows

COLUMNS = ("market_id", "time", "amount")
CSV = "market_id,time,amount\nZoë,2026-01-21T09:00:00Z,1234.5\n17,2026-01-21T10:00:00Z,0.25\n"
JSONL = (
    '{"market_id": "Zoë", "time": "2026-01-21T09:00:00Z", "amount": 1234.5}\n'
    '{"market_id": "17", "time": "2026-01-21T10:00:00Z", "amount": 0.25}\n'
)
NINE = 1768986000
CLEAN = [("Zoë", NINE, 1234.5), ("17", NINE + 3600, 0.25)]


def rows(folder, content, name="file.csv", columns=COLUMNS):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_rows(path, columns))


def values(row):
    return row.text("market_id"), row.time("time"), row.number("amount")


SAVED = {
    "plain": lambda text: text,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16, big end first": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "decomposed accents": lambda text: text.replace("ë", "e\u0308"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "spaced names": lambda text: text.replace("market_id", " Market ID "),
    "camel case": lambda text: text.replace("market_id", "marketId"),
    "spelled date": lambda text: text.replace("2026-01-21T09:00:00Z", "21 Jan 2026 10:00 +01:00"),
    "epoch": lambda text: text.replace("2026-01-21T09:00:00Z", f"{NINE}000"),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize(("name", "text"), [("A.CSV", CSV), ("a.jsonl.gz", JSONL)], ids=["c", "j"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, text, how):
    assert [values(row) for row in rows(tmp_path, SAVED[how](text), name)] == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", "\t"),
        "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
        "Prices, exported today\n,,\n" + CSV + ",,\n",
        CSV.replace("\n", ",,\n"),
        CSV.replace("1234.5", '"$1,234.50"').replace("0.25", "25%"),
        CSV.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
        CSV.replace("\n17", "\n\ufeffmarket_id,time,amount\n17"),
    ],
)
def test_spreadsheet_habits(tmp_path, text):
    assert [values(row) for row in rows(tmp_path, text)] == CLEAN


@pytest.mark.parametrize(
    ("other", "expected"), [("0,5", 1234), ("0.5", 1.234), ("1 000,5", 1234), ("2.5 %", 1.234)]
)
def test_the_other_cells_settle_a_decimal_mark(tmp_path, other, expected):
    first, _ = rows(tmp_path, f"a;b\nx;1.234\ny;{other}\n", columns=["a", "b"])
    assert first.number("b") == expected


def test_what_has_two_readings_is_refused(tmp_path):
    [row] = rows(tmp_path, "market_id;time;amount\n1;01/02/2026;1.234\n")
    with pytest.raises(AmbiguousRow, match=r"file.csv, line 2: time: .*day-first"):
        row.time("time")
    with pytest.raises(AmbiguousRow, match=r"line 2: amount: .*thousands"):
        row.number("amount")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('1,"2026-01-21,5', "quotation mark"),
        ("1,2026-01-21", "expected 3 cells, found 2"),
        ("1,2026-01-21,0,5", "expected 3 cells, found 4"),
        ("1,2026-01-21,1e999", "not a number"),
        ("1,2026-01-21,1_0", "not a number"),
        ("1,46043.5,1", "not a time"),
        (",2026-01-21,1", "market_id is empty"),
    ],
)
def test_a_bad_line_spoils_only_itself(tmp_path, line, cause):
    bad, *good = rows(tmp_path, CSV.replace("\n", f"\n{line}\n", 1))
    with pytest.raises(BadRow, match=f"line 2: .*{cause}"):
        values(bad)
    assert [values(row) for row in good] == CLEAN
    assert [row.line for row in good] == [3, 4]


def test_a_quoted_cell_may_span_lines(tmp_path):
    first, second = rows(tmp_path, 'a,b\n"one\n""two""","x; y"\nz,\n', columns=["a"])
    assert (first.text("a"), first.texts("b")) == ('one\n"two"', ("x", "y"))
    assert (second.line, second.texts("b")) == (4, ())


def test_json_as_data_frames_write_it(tmp_path):
    text = '{"id": 17.0, "gap": NaN, "cut": "ok\\ud83d", "tags": ["a", 2], "map": {"k": 1}}\n[1]'
    row, bad = rows(tmp_path, text, "a.jsonl")
    assert (row.text("id"), row.optional_number("gap"), row.text("cut")) == ("17", None, "ok\ufffd")
    assert (row.texts("tags"), row.numbers("map")) == (("a", "2"), {"k": 1.0})
    assert "gap" in row and "other" not in row
    with pytest.raises(BadRow, match="tags should be text"):
        row.text("tags")
    with pytest.raises(BadRow, match=r"line 2: .* not a JSON object"):
        bad.optional_text("id")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "Title\nmarket_id,time\n", "line 2: no column is named amount"),
        ("a.csv", "market_id,time,amount,Amount\n", "two columns are named amount"),
        ("a.csv", b"PK\x03\x04...", "workbook"),
        ("a.csv", gzip.compress(CSV.encode())[:-12], "cut short"),
        ("a.csv", gzip.compress(b"x" * (MAX_LINE_CHARS + 1)), "line 1: over the limit"),
        ("a.jsonl", '[\n{"a": 1}\n]', "not JSON lines"),
    ],
    ids=range(7),
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=f"{re.escape(name)}.*{cause}"):
        rows(tmp_path, content, name)


@given(st.sampled_from([CSV, JSONL]), st.integers(0, 140), st.binary(max_size=12))
def test_damage_raises_nothing_but_a_one_line_user_error(tmp_path_factory, text, at, junk):
    content = text.encode()[:at] + junk + text.encode()[at:]
    try:
        for row in rows(tmp_path_factory.getbasetemp(), content, "damaged"):
            values(row)
    except UserError as error:
        assert "damaged" in str(error) and "\n" not in str(error)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_LINES"])
def test_a_file_that_unpacks_past_a_limit_is_refused_before_any_row(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"cruxd.streams.rows.{limit}", 1000)
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 2000))
    with pytest.raises(UserError, match="over the limit of 1,000"):
        next(read_rows(path, ["a"]))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_no_byte_order_mark_is_named_as_the_cause(tmp_path, encoding):
    with pytest.raises(UserError, match="UTF-16 with no byte-order mark"):
        rows(tmp_path, JSONL.encode(encoding))


def test_the_nul_that_a_fixed_width_export_leaves_is_dropped(tmp_path):
    [row] = rows(tmp_path, "a,b\nZoë\0\0,1\n", columns=["a"])
    assert row.text("a") == "Zoë"
