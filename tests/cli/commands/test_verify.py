import json
import shutil
import subprocess

import pytest

from cruxd.sandbox.authority import Authority
from cruxd.state import ledger, meta
from cruxd.state.files import open_for_writing
from tests.support.shell import cruxd, query
from tests.support.stamped_demo import demo  # noqa: F401

# ruff: noqa: F811

FINAL = "(SELECT min(id) FROM windows WHERE status = 'final')"
CORRECTED = "(SELECT max(crux_id) FROM verdicts WHERE supersedes IS NOT NULL)"
CITING = "(SELECT min(verdict_id) FROM citations)"


def fault(db, *arguments):
    ran = cruxd("verify", "--db", db, "--json", *arguments)
    assert ran.status == 1, ran
    return json.loads(ran.out)["fault"]


def rehash(path):
    """What a forger would do after changing a row."""
    with open_for_writing(path) as db:
        previous = ledger.origin(meta.mode(db))
        for position, kind, subject, at, *_ in db.rows("SELECT * FROM ledger"):
            digest = ledger.digest_of(db, kind, subject)
            previous = ledger.link(previous, position, kind, subject, at, digest)
            sql = "UPDATE ledger SET digest = ?, hash = ? WHERE position = ?"
            db.execute(sql, digest, previous, position)


def test_a_true_record_passes_and_says_what_was_checked(demo):
    trusted = cruxd("verify", "--db", demo.db, "--trust", demo.root)
    assert trusted.status == 0
    assert "SIMULATED" in trusted.out and "each signed by a trusted authority" in trusted.out
    assert "median 3 seconds" in trusted.out and "could have been cut off unseen" in trusted.out
    bare = cruxd("verify", "--db", demo.db)
    assert bare.status == 0
    assert "signatures NOT checked" in bare.out and "agrees with itself" in bare.out


def test_each_crux_is_listed_with_its_delay(demo):
    cruxes = cruxd("verify", "--db", demo.db, "--json").json()["cruxes"]
    assert len(cruxes) == len(query(demo.db, "SELECT 1 FROM crux_scores WHERE sealed_at NOTNULL"))
    assert {crux["delay_seconds"] for crux in cruxes} == {3}
    assert {crux["stamped_before_event"] for crux in cruxes} == {True, None}


def test_cruxes_stamped_only_after_their_events_are_pointed_out(demo, tmp_path):
    db = demo.altered(
        tmp_path, "DELETE FROM ledger_stamps WHERE position < (SELECT max(position) FROM stamps)"
    )
    assert "have no such proof" in cruxd("verify", "--db", db, "--trust", demo.root).out


@pytest.mark.parametrize(
    ("kind", "subject", "script", "words"),
    [
        ("registration", "1", "UPDATE models SET model = 'better' WHERE id = 1", "was changed"),
        ("window", "2", "UPDATE windows SET end = end + 1 WHERE id = 2", "was changed"),
        ("window", "1", "DELETE FROM briefs WHERE window_id = 1", "was changed"),
        ("crux", "2", "UPDATE cruxes SET question = 'Hm?' WHERE id = 2", "was changed"),
        ("crux", "2", "UPDATE cruxes SET flags = '[\"x\"]' WHERE id = 2", "was changed"),
        (
            "crux",
            "1",
            "UPDATE call_bodies SET response = ' ' WHERE call_id IN "
            "(SELECT call_id FROM cruxes WHERE id = 1)",
            "was changed",
        ),
        ("crux", "1", "UPDATE pieces SET text = upper(text)", "was changed"),
        ("crux", "2", "DELETE FROM cruxes WHERE id = 2", "was dropped"),
        ("verdict", "3", "UPDATE verdicts SET reason = 'So.' WHERE id >= 3", "was changed"),
        ("verdict", CITING, "UPDATE citations SET quote = 'Other words'", "was changed"),
        (
            "window_change",
            "(SELECT min(id) FROM window_changes WHERE status = 'final')",
            "UPDATE bars SET volume = volume + 1",
            "was changed",
        ),
    ],
)
def test_an_altered_fact_is_named_by_its_entry(demo, tmp_path, kind, subject, script, words):
    sql = f"SELECT position FROM ledger WHERE kind = '{kind}' AND subject = {subject}"
    found = fault(demo.altered(tmp_path, script))
    assert found.startswith(f"entry {query(demo.db, sql)[0]['position']} (") and words in found


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("DELETE FROM ledger WHERE position IN (7, 20)", "entry 7 was dropped"),
        ("UPDATE ledger SET at = at - 60 WHERE position = 9", "entry 9 ("),
        (
            """UPDATE ledger SET position = position - 18 WHERE position IN (7, 11);
            UPDATE ledger SET position = -position WHERE position < 0""",
            "entry 7 was reordered: it is now entry 11",
        ),
        ("UPDATE meta SET value = 'live' WHERE key = 'mode'", "began a demo run"),
        ("DELETE FROM ledger WHERE position > 20", "entry 21 and all after it were dropped"),
        (
            "DELETE FROM ledger WHERE position = (SELECT max(position) FROM ledger)",
            "has no entry: it was inserted, or the end of the ledger was dropped",
        ),
        (
            """INSERT INTO verdicts (id, crux_id, reason, stage, author, made_at)
            VALUES (999, 1, '', 'override', 'nobody', 0)""",
            "verdict 999 has no entry",
        ),
        (
            "INSERT INTO closures SELECT 99, market_id, 1, 'Yes', end FROM windows WHERE id = 1",
            "closure 99 has no entry",
        ),
        (
            f"""UPDATE cruxes
            SET verdict_id = (SELECT supersedes FROM verdicts WHERE id = verdict_id)
            WHERE id = {CORRECTED}""",
            "cruxes.verdict_id is",
        ),
        ("UPDATE cruxes SET status = 'missed' WHERE id = 1", "cruxes.status is 'missed' for id 1"),
        (f"UPDATE windows SET status = 'void' WHERE id = {FINAL}", "the chain gives 'final'"),
        ("UPDATE markets SET outcome = 'split'", "markets.outcome is 'split'"),
        (
            "DELETE FROM window_markets WHERE window_id = (SELECT max(id) FROM windows)",
            "does not list the markets",
        ),
        ("UPDATE scores SET kl = kl + 0.1", "but the facts give"),
        ("UPDATE standings SET voi_kl = 1", "voi_kl is 1.0"),
        (
            "DROP VIEW scoreboard; CREATE VIEW scoreboard AS SELECT 'mine' AS model",
            "the view scoreboard is not as",
        ),
        ("UPDATE ledger_stamps SET stamped_at = stamped_at - 1", "not at the time stored"),
        ("UPDATE ledger_stamps SET reply = substr(reply, 1, 300)", "not an RFC 3161 reply"),
    ],
)
def test_other_meddling_is_named(demo, tmp_path, script, words):
    assert words in fault(demo.altered(tmp_path, script))


def test_a_failure_is_one_line_and_exit_status_1(demo, tmp_path):
    ran = cruxd("verify", "--db", demo.altered(tmp_path, "DELETE FROM ledger WHERE position = 7"))
    assert ran.status == 1 and ran.out.splitlines()[-1].startswith("FAILED: entry 7 was dropped")


def test_a_chain_made_anew_is_caught_only_by_a_stamp_or_a_published_head(demo, tmp_path):
    forgery = "UPDATE cruxes SET rationale = 'I knew it.' WHERE id = 1;"
    rehash(db := demo.altered(tmp_path, forgery))
    assert "is for another hash: one of entries 1 to" in fault(db)

    rehash(db := demo.altered(tmp_path, f"{forgery} DELETE FROM ledger_stamps"))
    assert cruxd("verify", "--db", db).status == 0
    assert "no stamp to check" in fault(db, "--trust", demo.root)
    logged = next(line["hash"] for line in demo.logs if line["event"] == "ledger_head")
    assert "no entry has the hash" in fault(db, "--head", logged)
    assert cruxd("verify", "--db", demo.db, "--head", logged.upper()).status == 0


def test_another_authority_is_not_trusted(demo, tmp_path):
    (other := tmp_path / "other.pem").write_bytes(Authority(lambda: 0).root_pem)
    assert "not signed by a trusted authority" in fault(demo.db, "--trust", other)
    assert cruxd("verify", "--db", demo.db, "--trust", other, "--trust", demo.root).status == 0


def test_mistakes(demo, tmp_path):
    def mistake(*arguments):
        return cruxd("verify", "--db", demo.db, *arguments).mistake()

    assert "holds no certificate" in mistake("--trust", demo.db)
    assert "cannot read" in mistake("--trust", tmp_path / "absent.pem")
    assert "give 32 to 64" in mistake("--head", "0123abcd")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_openssl_agrees_about_a_stamp(demo, tmp_path):
    first, second = query(demo.db, "SELECT ledger_head, reply FROM stamps LIMIT 2")
    (tmp_path / "stamp.tsr").write_bytes(first["reply"])

    def openssl_accepts(head):
        (tmp_path / "head.txt").write_text(head)
        command = ["openssl", "ts", "-verify", "-data", "head.txt", "-in", "stamp.tsr", "-CAfile"]
        ran = subprocess.run([*command, demo.root], cwd=tmp_path, capture_output=True)
        return ran.returncode == 0

    assert openssl_accepts(first["ledger_head"])
    assert not openssl_accepts(second["ledger_head"])
