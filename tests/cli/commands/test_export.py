import asyncio
import base64
import csv
import json

import pytest
from msgspec.structs import replace
from pyarrow import parquet

from cruxd.results import export_views
from cruxd.results.standings import rank
from cruxd.results.window_scores import rescore
from cruxd.state import markets, meta, windows
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Alternative
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes
from tests.support.shell import cruxd, query
from tests.support.stamped_demo import demo  # noqa: F401
from tests.support.tapes import FINAL, START

# ruff: noqa: F811

MARKS = {"mode": "demo", "caveats": "feeds only; 7-day windows"}
JUMP = START + 3 * DAY
SAME_AFTER_REPLAY = (
    "SELECT * FROM boards",
    "SELECT board, model, n, open FROM boards_live ORDER BY 1, 2",
    """SELECT market_id, window_start, question, status, void_reason, kind, event_id
    FROM window_scores ORDER BY 1, 2""",
    """SELECT market_id, window_start, model, board, status, question, sealed_at, resolution,
        resolved_at, prior, posterior, kl, flags, failure
    FROM crux_scores WHERE window_status = 'final' ORDER BY 1, 2, 3""",
    "SELECT market_id, hour, price, volume, source = 'blind' FROM prices ORDER BY 1, 2",
)


def export(db, out, file_format, *arguments):
    ran = cruxd("export", "--db", db, "--format", file_format, "--out", out, *arguments)
    assert ran.status == 0, ran.err
    return out


def replayed(db, folder, *arguments):
    tape = export(db, folder / "tape", "tape", *arguments)
    ran = cruxd("replay", tape, "--db", again := folder / "again.db")
    assert ran.status == 0 and "Skipped" not in ran.out, ran
    return again


def assert_same(db, again, queries=SAME_AFTER_REPLAY):
    for sql in queries:
        assert query(again, sql) == query(db, sql)


def jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_format_holds_every_view_exactly(demo, tmp_path):
    db = demo.altered(tmp_path, 'CREATE VIEW "../mine" AS SELECT 1 AS x UNION SELECT 2.5')
    out = {kind: export(db, tmp_path / kind, kind) for kind in ("csv", "jsonl", "parquet")}
    views = [row["name"] for row in query(db, "SELECT name FROM sqlite_master WHERE type = 'view'")]
    for view in views:
        name = view.replace("/", "%2F")
        rows = [MARKS | row for row in query(db, f'SELECT * FROM "{view}"')]
        assert parquet.read_table(out["parquet"] / f"{name}.parquet").to_pylist() == rows
        for row in rows:
            if view == "stamps":
                row["reply"] = base64.b64encode(row["reply"]).decode()
        assert jsonl(out["jsonl"] / f"{name}.jsonl") == rows
        as_text = [{k: "" if v is None else str(v) for k, v in row.items()} for row in rows]
        assert read_csv(out["csv"] / f"{name}.csv") == as_text
    manifest = json.loads((out["csv"] / "manifest.json").read_text())
    assert len(manifest["rows"]) == len(views) and "SIMULATED" in manifest["notes"][0]


def test_parquet_keeps_its_types_when_a_view_is_empty(demo, tmp_path):
    out = export(demo.db, tmp_path / "none.parquet", "parquet", "--to", "2001-01-01")
    table = parquet.read_table(out)
    assert (len(table), str(table.schema.field("kl").type)) == (0, "double")


def test_a_file_gets_the_view_of_its_name(demo, tmp_path):
    assert "voi_kl" in read_csv(export(demo.db, tmp_path / "scoreboard.csv", "csv"))[0]
    assert "posterior" in read_csv(export(demo.db, tmp_path / "data.csv", "csv"))[0]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\uff1d1"])
def test_a_formula_stays_text(demo, tmp_path, text):
    db = demo.altered(tmp_path, f"UPDATE articles SET title = '{text}'")
    assert read_csv(export(db, tmp_path / "news.csv", "csv"))[0]["title"] == f"'{text}"


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet", "tape"])
def test_no_article_text_leaves_out_publishers_words_wherever_they_hide(
    demo, tmp_path, file_format
):
    db = demo.altered(
        tmp_path,
        """UPDATE articles SET title = 'ZEBRA', summary = 'ZEBRA';
        UPDATE citations SET quote = 'ZEBRA';
        UPDATE verdicts SET reason = 'ZEBRA', event_group = 'ZEBRA';
        UPDATE cruxes SET background = 'ZEBRA', rationale = 'ZEBRA';
        UPDATE call_bodies SET request = 'ZEBRA', response = 'ZEBRA', text = 'ZEBRA';
        UPDATE calls SET error = 'ZEBRA';
        INSERT INTO unusable_messages VALUES (1, 0, 'mqtt:news', 'ZEBRA', 5, 'ZEBRA');
        CREATE VIEW later AS SELECT 'Says: ' || quote AS words FROM citations;""",
    )

    def everything(*arguments):
        out = export(db, tmp_path / str(len(arguments)), file_format, *arguments)
        return "".join(
            str(parquet.read_table(path).to_pylist())
            if path.suffix == ".parquet"
            else path.read_text()
            for path in out.iterdir()
        )

    assert "ZEBRA" in everything()
    head = query(db, "SELECT * FROM provenance")[0]["ledger_head"]
    for scope in ((), ("--as-of", head, "--from", "2020-01-01")):
        bare = everything("--no-article-text", *scope)
        assert "ZEBRA" not in bare and "stand-in-sharp" in bare


def test_nothing_is_overwritten_and_no_half_is_left(demo, tmp_path, monkeypatch):
    def mistake(out, *arguments):
        return cruxd("export", "--db", demo.db, "--out", out, *arguments).mistake()

    (taken := tmp_path / "taken.csv").write_text("mine")
    assert "is there already" in mistake(taken) and "is there already" in mistake(tmp_path)
    assert "cannot write" in mistake(taken / "below")
    assert "give --format jsonl" in mistake(tmp_path / "x.jsonl")
    assert "has no prices" in mistake(tmp_path / "t", "--format", "tape", "--to", "2001-01-01")
    assert "later than --from" in mistake(
        tmp_path / "t", "--from", "2031-01-01", "--to", "2030-01-01"
    )
    assert "not a ledger head" in mistake(tmp_path / "t", "--as-of", "yesterday")

    def fill_the_disk(view, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setitem(export_views.WRITERS, "csv", fill_the_disk)
    assert "No space left" in mistake(tmp_path / "out")
    assert list(tmp_path.iterdir()) == [taken] and taken.read_text() == "mine"


def test_a_demos_tape_replays_to_the_same_board(demo, tmp_path):
    db = demo.altered(
        tmp_path,
        """UPDATE bars SET price = NULL, volume = 0, source = 'blind' WHERE hour / 3600 % 40 < 5
        AND hour > (SELECT min(hour) FROM bars b WHERE b.market_id = bars.market_id)""",
    )
    with open_for_writing(db) as blinded:
        blinded.execute("UPDATE windows SET settings = json_set(settings, '$.max_blind_hours', 6)")
        for window in windows.every(blinded):
            rescore(blinded, window, meta.clock(blinded))
        rank(blinded)
    board = query(db, "SELECT * FROM scoreboard")
    assert board != query(demo.db, "SELECT * FROM scoreboard")
    assert any(row["missed"] for row in board) and any(row["no_coverage"] for row in board)
    final = query(db, "SELECT * FROM crux_scores WHERE window_status = 'final'")
    assert any(row["flags"] == "asks_price" and row["kl"] for row in final)
    assert {bool(row["resolution"]) for row in final if row["status"] == "invalid"} == {True, False}
    assert {"void", "final"} < {row["status"] for row in query(db, "SELECT * FROM window_scores")}

    assert_same(db, replayed(db, tmp_path, "--no-article-text"))


def test_a_tape_ends_with_its_windows_though_the_file_was_written_years_later(demo, tmp_path):
    db = demo.altered(tmp_path, "UPDATE meta SET value = value + 2e8 WHERE key = 'clock'")
    assert_same(db, replayed(db, tmp_path), ["SELECT * FROM boards"])


def test_briefs_and_identities_come_through_a_tape_unchanged(demo, tmp_path):
    db = demo.altered(tmp_path, "UPDATE articles SET title = ' Cafe\u0301 ' || title WHERE id % 2")
    briefs = """SELECT market_id, start, position, url, source, title, summary, published_at,
        seen_at FROM briefs JOIN windows w ON w.id = window_id JOIN articles a ON a.id = article_id
        ORDER BY 1, 2, 3"""
    tape = export(db, tmp_path / "tape", "tape")
    (config := tmp_path / "short.toml").write_text("[windows]\nbrief_articles = 1\n")
    again = tmp_path / "again.db"
    assert cruxd("replay", tape, "--db", again, "--config", config).status == 0
    assert any(row["position"] for row in query(db, briefs))
    assert query(again, briefs) == query(db, briefs)

    def identities(folder):
        return {row["model"]: row["identity"] for row in jsonl(folder / "cruxes.jsonl")}

    assert {"provider", "model", "prompt"} <= identities(tape)["stand-in-sharp"].keys()
    assert identities(export(again, tmp_path / "second", "tape")) == identities(tape)


def test_a_tape_as_of_a_head_replays_to_the_board_of_that_head(demo, tmp_path):
    """This head falls between two windows that became final in the same second."""
    head = query(
        demo.db,
        """SELECT hash FROM ledger JOIN window_changes c ON c.id = subject
        WHERE kind = 'window_change' AND status = 'final' ORDER BY position""",
    )[0]["hash"]
    then = jsonl(export(demo.db, tmp_path / "boards.jsonl", "jsonl", "--as-of", head))
    again = query(replayed(demo.db, tmp_path, "--as-of", head), "SELECT * FROM boards")
    assert [row | MARKS for row in again] == then
    assert {row["n"] for row in then} == {1}


def test_a_tape_keeps_boards_settings_frozen_text_and_gaps(tmp_path):
    outcomes = (Alternative("m1", "North, or east"), Alternative("=m2", "South"))
    tape = tapes.tape(
        [tapes.market(0), tapes.market(1), tapes.market(2, id="=m2")],
        [
            *tapes.readings("m0", tapes.step(JUMP), first=START - 20 * DAY),
            *tapes.readings("m1", tapes.step(JUMP, 0.4, 0.7)),
            *tapes.readings("=m2", tapes.step(JUMP, 0.6, 0.3)),
        ],
        windows=[
            tapes.window(settings={"average_hours": 6}),
            tapes.window("m1", alternatives=outcomes, question="Which bank?"),
        ],
        cruxes=[
            tapes.crux("a", JUMP, flags=("by_an_older_audit",)),
            tapes.crux("b", JUMP, board="open", sealed_at=JUMP - HOUR),
            tapes.crux("a", JUMP, market_id="m1", board="categorical"),
        ],
    )
    with open_for_writing(db := tmp_path / "run.db", "replay") as run:
        asyncio.run(tapes.play(run, tape))
        # The market was not followed just before its window, and its closure came to light late.
        sql = "DELETE FROM bars WHERE market_id = 'm0' AND hour BETWEEN ? AND ?"
        run.execute(sql, START - 10 * DAY, START - 2 * HOUR)
        markets.save(run, [replace(tapes.market(0), closed_at=JUMP, question="Edited?")], FINAL)
        rescore(run, windows.get(run, 1), FINAL)
        rank(run)
    assert all(row["voi_kl"] for row in query(db, "SELECT * FROM boards"))
    again = replayed(db, tmp_path)
    assert_same(db, again, [*SAME_AFTER_REPLAY, "SELECT alternatives, settings FROM windows"])
    assert [row["board"] for row in query(again, "SELECT * FROM boards")] == [
        "categorical",
        "closed",
        "open",
    ]
    assert "\n=" not in (tmp_path / "tape/prices.csv").read_text()
