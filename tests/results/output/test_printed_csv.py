import csv
import io

from cruxd.results.output.table_formats import as_csv


def test_printed_csv_holds_no_control_codes():
    records = [{"m\x1b": "a\x1b[2J\x9b\r\u202eb\nc", "voi": -0.5}]
    assert list(csv.reader(io.StringIO(as_csv(records, ["m\x1b", "voi"])))) == [
        ["m\ufffd", "voi"],
        ["a\ufffd[2J\ufffd\ufffd\ufffdb\nc", "-0.5"],
    ]
