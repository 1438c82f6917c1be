import hashlib
import json
import shutil

import pytest
from msgspec.structs import replace

from cruxd.results.standings import rank
from cruxd.results.window_scores import rescore
from cruxd.state import ledger, markets, meta, public_digests, scores, windows
from cruxd.state.files import open_for_writing
from tests.support import formats
from tests.support.shell import cruxd, query
from tests.support.stamped_demo import demo  # noqa: F401

# ruff: noqa: F811

TEXTS = {
    "articles": ("title", "summary"),
    "citations": ("quote",),
    "verdicts": ("reason",),
    "cruxes": ("background", "rationale"),
    "model_calls": ("request", "response"),
}


def release(db, out, *options):
    ran = cruxd("export", "--db", db, "--format", "release", "--out", out, *options)
    assert ran.status == 0, ran.err
    return out


@pytest.fixture(scope="module")
def released(demo, tmp_path_factory):
    return release(demo.db, tmp_path_factory.mktemp("release") / "out")


def verify(folder, *options):
    return json.loads(cruxd("verify", "--release", folder, "--json", *options).out)


def rows(folder, table):
    return [json.loads(line) for line in (folder / f"{table}.jsonl").read_text().splitlines()]


def edited(released, tmp_path, table, change):
    folder = shutil.copytree(released, tmp_path / "edited")
    change(found := rows(folder, table))
    (folder / f"{table}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in found))
    return folder


def sum_again(folder):
    """What a forger would do after editing a file."""
    lines = (
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n"
        for path in sorted(folder.glob("*.json*"))
    )
    (folder / "SHA256SUMS").write_text("".join(lines))
    return folder


def setting(key, value):
    return lambda found: next(row for row in found if row[key]).update({key: value})


def adding(**changed):
    return lambda found: found.append(found[0] | changed)


def raising_share(found):
    found[0]["sums"] = found[0]["sums"].replace('"share": ', '"share": 1')


def rewording(name):
    return lambda found: next(row for row in found if row["name"] == name).update(text="Be kind.")


def test_a_release_passes_alone_and_holds_no_publishers_text(demo, released):
    found, whole = (
        verify(released, "--trust", demo.root),
        cruxd("verify", "--db", demo.db, "--json"),
    )
    assert found["ok"] and found["cruxes"] == whole.json()["cruxes"]
    assert found["unvouched_entries"] < verify(released)["unvouched_entries"] / 4
    everything = "".join(path.read_text() for path in released.iterdir())
    for table, columns in TEXTS.items():
        for column in columns:
            texts = {row[column] for row in query(demo.db, f"SELECT * FROM {table}")} - {None, ""}
            assert texts and not [t for t in texts if json.dumps(t)[1:-1] in everything], column


@pytest.mark.parametrize(
    ("table", "change", "words"),
    [
        ("bars", setting("price", 0.123), "a final window's price is not as it was"),
        ("bars", list.pop, "a final window's price is not as it was"),
        ("verdicts", setting("resolved_at", 1), "the verdict or what it cites is not as it was"),
        ("verdicts", setting("resolved_at", "noon"), "verdicts.jsonl, line"),
        ("cruxes", list.pop, "its row is gone from cruxes"),
        ("scores", setting("kl", 0.5), "kl is 0.5, but the facts give"),
        ("standings", list.pop, "is missing"),
        ("ledger", lambda found: found.pop(6), "entry 7 was dropped"),
        ("ledger_stamps", setting("stamped_at", 1), "not at the time stored"),
        ("meta", list.clear, "does not give the run's mode"),
        ("standings", raising_share, "has sums that its scores do not give"),
        ("cruxes", setting("sample", 2), "has a sample number that its id does not give"),
        ("templates", rewording("resolver"), "resolver: has a text that does not match"),
        ("templates", list.clear, "the model, its roles or its template is not as it was"),
        ("calls", list.clear, "refers to a missing row of calls"),
        ("calls", adding(id=10**6), "`rows` in manifest.json"),
        ("markets", lambda found: found[0].update(closed_at=1), "markets.jsonl has a row for"),
        ("markets", setting("question", "Other?"), "markets.jsonl has a row for"),
        ("bars", adding(hour=0), "bars.jsonl has a row for"),
    ],
)
def test_an_edit_is_named_even_under_new_checksums(released, tmp_path, table, change, words):
    assert words in verify(sum_again(edited(released, tmp_path, table, change)))["fault"]


@pytest.mark.parametrize(
    "change", [{"caveats": []}, {"mode": "live"}, {"as_of": "2040-01-01T00:00:00Z"}]
)
def test_the_manifest_must_say_what_the_rows_do(released, tmp_path, change):
    manifest = shutil.copytree(released, tmp_path / "edited") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    assert verify(sum_again(manifest.parent))["fault"].startswith(f"`{next(iter(change))}` in")


def test_a_release_outlives_a_change_in_a_caveats_wording(released, tmp_path):
    path = shutil.copytree(released, tmp_path / "older") / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["caveats"][0]["text"] = manifest["notes"][1] = "As an earlier version put it."
    path.write_text(json.dumps(manifest))
    assert not verify(sum_again(path.parent))["fault"]


def test_no_file_can_be_added(released, tmp_path):
    folder = shutil.copytree(released, tmp_path / "edited")
    (folder / "scoreboard.jsonl").write_text("{}")
    assert verify(sum_again(folder))["fault"] == "scoreboard.jsonl is no part of a release"


def test_a_closure_is_released_as_the_chain_has_it(demo, tmp_path):
    with open_for_writing(path := demo.altered(tmp_path)) as db:
        (market,), now = markets.get(db, [windows.get(db, 1).market_id]), meta.clock(db)
        for closed_at in (now - 1, now - 2):  # a revised time makes no entry
            markets.save(db, [replace(market, closed_at=closed_at, outcome="split")], now)
    folder = release(path, tmp_path / "out")
    (row,) = (row for row in rows(folder, "markets") if row["id"] == market.id)
    assert row["closed_at"] == json.loads(row["record"])["closed_at"] == now - 1

    def backdate(found):
        found.append(found[-1] | {"id": 999, "noted_at": 0, "closed_at": 0})

    forged = sum_again(edited(folder, tmp_path, "closures", backdate))
    assert "closures.jsonl has a row for 999" in verify(forged)["fault"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (
            """INSERT INTO cruxes (window_id, model_id, board, sample)
            SELECT window_id, model_id, board, 2 FROM ranked_cruxes r
            JOIN (SELECT id, model_id FROM cruxes) ON id = crux_id ORDER BY kl DESC LIMIT 1""",
            "is undecided in a final window",
        ),
        ("UPDATE baselines SET scored_at = scored_at - 7 * 86400", "but the facts give"),
    ],
)
def test_final_scores_cannot_be_moved_from_outside_the_chain(demo, tmp_path, script, words):
    with open_for_writing(path := demo.altered(tmp_path, script)) as db:
        for window in windows.every(db):
            if window.status == "final":
                rescore(db, window, scores.scored_at(db, window.id))
        rank(db)
    assert query(path, "SELECT * FROM boards") != query(demo.db, "SELECT * FROM boards")
    assert words in json.loads(cruxd("verify", "--db", path, "--json").out)["fault"]
    ran = cruxd("export", "--db", path, "--format", "release", "--out", tmp_path / "out")
    assert words in ran.mistake()


def test_what_is_outside_the_chain_is_held_by_the_checksums_and_the_digest(released, tmp_path):
    digest = hashlib.sha256((released / "SHA256SUMS").read_bytes()).hexdigest()
    assert verify(released, "--head", digest)["unvouched_entries"] == 0
    folder = edited(released, tmp_path, "calls", setting("served_model", "other"))
    ran = cruxd("verify", "--release", folder)
    assert (ran.status, ran.out) == (1, "FAILED: calls.jsonl no longer matches SHA256SUMS.\n")
    assert "no entry has the hash" in verify(sum_again(folder), "--head", digest)["fault"]
    ran = cruxd("verify", "--release", folder, "--head", rows(folder, "ledger")[-1]["hash"])
    assert ran.status == 0 and "No entry covers its calls" in " ".join(ran.out.split())
    (folder / "scores.jsonl").unlink()
    assert verify(folder)["fault"] == "scores.jsonl is missing"


def test_a_stamped_verdict_cannot_be_moved_even_with_its_digest_and_scores(demo, tmp_path):
    db = demo.altered(tmp_path, "UPDATE verdicts SET resolved_at = resolved_at - 7200 WHERE id = 1")
    ran = cruxd("export", "--db", db, "--format", "release", "--out", tmp_path / "refused")
    assert "cannot be released, because entry" in ran.mistake()
    with open_for_writing(db) as forged, pytest.MonkeyPatch.context() as patch:
        for window in windows.every(forged):
            rescore(forged, window, window.rules.final_at(window.end))
        rank(forged)
        digests = public_digests.compute(forged)
        patch.setattr("cruxd.results.release._require_sound", lambda *_: None)
        folder = release(db, tmp_path / "forged")
    (folder / "unchained_digests.json").write_text(json.dumps(digests))
    assert "(verdict 1, " in verify(sum_again(folder))["fault"]


def test_taking_public_digests_leaves_later_digests_whole(demo, tmp_path):
    with open_for_writing(demo.altered(tmp_path)) as db:
        own = ledger.digest_of(db, "verdict", 1)
        assert public_digests.compute(db)[own] != own == ledger.digest_of(db, "verdict", 1)


def test_a_release_as_of_a_head(demo, tmp_path):
    head = list(demo.published)[-2]
    assert verify(release(demo.db, tmp_path / "out", "--as-of", head))["ledger_head"] == head


def test_a_file_of_format_1_is_released_and_says_what_its_chain_cannot_vouch_for(tmp_path):
    folder = release(formats.load(1, tmp_path / "old.db"), tmp_path / "out")
    assert rows(folder, "scores")
    ran = cruxd("verify", "--release", folder, "--head", rows(folder, "ledger")[-1]["hash"])
    assert ran.status == 0 and "the release's own word" in " ".join(ran.out.split())
    moved = edited(folder, tmp_path, "verdicts", setting("resolved_at", 1))
    assert "the verdict or what it cites" in verify(sum_again(moved))["fault"]


def test_mistakes(demo, tmp_path):
    assert "has no SHA256SUMS" in cruxd("verify", "--release", tmp_path).mistake()
    assert "give one" in cruxd("verify", "--release", tmp_path, "--db", demo.db).mistake()
    options = "--format", "release", "--out", tmp_path / "out", "--from", "2030-01-05"
    assert "give --as-of" in cruxd("export", "--db", demo.db, *options).mistake()
