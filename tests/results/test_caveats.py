import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest

from cruxd.results.caveats import caveats, labels
from cruxd.results.integrity import problems
from cruxd.results.standings import rank
from cruxd.state.files import open_for_writing
from tests.support import formats
from tests.support.shell import cruxd, query
from tests.support.site_client import client_of

SEARCH = """INSERT INTO calls (name, purpose, crux_id, started_at, finished_at, error)
SELECT 'gdelt', ?, id, 2e9, 2e9, ? FROM cruxes WHERE id % ? = 0"""


def released(tmp_path, *search):
    """A file of format 1, whose only searches are those given."""
    path = formats.load(1, tmp_path / "old.db")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE calls SET error = 'refused' WHERE template IS NULL")
        if search:
            connection.execute(SEARCH, search)
    return path


@pytest.mark.parametrize(
    ("search", "label"),
    [
        (("close", None, 1), ""),
        (("close", None, 2), "partly feeds only"),
        (("close", "timed out", 1), "feeds only"),
        (("forecast", None, 1), "feeds only"),
        (("re-resolve", None, 1), "feeds only"),  # whose opinions never came into force
    ],
)
def test_an_older_file_is_labelled_by_the_searches_that_it_records(tmp_path, search, label):
    with open_for_writing(released(tmp_path, *search)) as db:
        assert labels(caveats(db, "closed")) == label
        migrated = db.records("SELECT * FROM boards"), db.column("SELECT sums FROM standings")
        rank(db)
        assert db.records("SELECT * FROM boards") == migrated[0]
        shares = [
            sorted(json.loads(sums).get("share", 0) for sums in each)
            for each in (migrated[1], db.column("SELECT sums FROM standings"))
        ]
        assert shares[0] == shares[1] and any(shares[0])


def test_verdicts_that_a_tape_recorded_are_not_called_feeds_only(known_db):
    assert cruxd("scoreboard", "--db", known_db, "--json").json()["caveats"] == []


async def test_every_output_carries_the_label(tmp_path):
    with open_for_writing(path := released(tmp_path)) as db:
        assert problems(db) == []
    for command in ("scoreboard", "scoreboard --live", "explain", "analyse pairs"):
        assert "Feeds only" in cruxd(*command.split(), "--db", path).out, command
    for command in ("scoreboard", "scoreboard --live", "analyse pairs"):
        (caveat,) = cruxd(*command.split(), "--db", path, "--json").json()["caveats"]
        rows = csv.DictReader(io.StringIO(cruxd(*command.split(), "--db", path, "--csv").out))
        assert {row["caveats"] for row in rows} == {caveat["label"]} == {"feeds only"}
    cruxd("export", "--db", path, "--out", out := tmp_path / "scoreboard.csv")
    assert out.read_text().splitlines()[1].endswith(",feeds only")
    assert all(row["feeds_only"] for row in query(path, "SELECT * FROM scoreboard"))
    async with client_of(path) as site:
        for page in ("/", "/windows/1", "/api/scoreboard", "/api/cruxes"):
            assert "Feeds only" in await (await site.get(page)).text(), page
