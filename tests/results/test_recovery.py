"""A backup of the first evening, and a damaged file from days later."""

import asyncio
import shutil
from random import Random

import pytest

from cruxd.results import recovery
from cruxd.results.integrity import problems
from cruxd.state import backups, chain
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.times import DAY, HOUR
from tests.support import formats
from tests.support.one_window import FINAL, RULED_AT, START, one_window
from tests.support.shell import cruxd, query


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    async def play(folder):
        async with one_window(folder) as s:
            await s.sim.run_until(START + 12 * HOUR)
            backups.copy(s.sim.path, folder / "backup.db")
            await s.sim.run_until(FINAL + 12 * HOUR)
            backups.copy(s.sim.path, folder / "whole.db")

    asyncio.run(play(folder := tmp_path_factory.mktemp("run")))
    return folder


@pytest.fixture
def path(run, tmp_path):
    return shutil.copy(run / "whole.db", tmp_path / "cruxd.db")


def zero(path, *pages):
    with path.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * 4096)
            file.write(bytes(4096))


def root(path, name):
    return query(path, f"SELECT rootpage FROM sqlite_master WHERE name = '{name}'")[0]["rootpage"]


def faults(path):
    with open_for_reading(path) as db, db.transaction():
        return problems(db), chain.first_fault(db)


def facts(path):
    return [query(path, f"SELECT * FROM {view}") for view in ("crux_scores", "news", "ledger")]


@pytest.mark.parametrize("name", ["articles_fts_data", "articles_by_time", "scores", "standings"])
def test_repair_rebuilds_what_is_derived(run, path, name):
    zero(path, root(path, name))
    assert cruxd("check", "--db", path).status == 1
    assert cruxd("repair", "--db", path).status == 0
    assert faults(path) == ([], None)
    assert facts(path) == facts(run / "whole.db")
    assert len(list(path.parent.glob("cruxd.db.damaged-*Z"))) == 1


def test_repair_changes_nothing_if_a_fact_is_damaged(path):
    zero(path, root(path, "verdicts"))
    before = path.read_bytes()
    assert "the damage is in verdicts" in cruxd("repair", "--db", path).mistake()
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["articles_fts_data", "models", "registrations"])
def test_restore_loses_nothing_if_only_old_or_derived_rows_are_damaged(run, path, name):
    zero(path, root(path, name))
    assert "a hole" not in cruxd("restore", run / "backup.db", "--db", path).out
    assert faults(path) == ([], None)
    assert facts(path) == facts(run / "whole.db")


def test_damage_that_reads_as_a_sound_row_does_not_replace_the_backups(run, path):
    path.write_bytes(path.read_bytes().replace(b"lantern statute by", b"lantern stXtute by"))
    recovery.restore(run / "backup.db", path, path, recovery.kept_as(path))
    assert faults(path) == ([], None)
    assert all("statute" in row["question"] for row in facts(path)[0] if row["window_id"] == 1)


@pytest.mark.parametrize("seed", range(12))
def test_whatever_pages_are_lost_the_restored_file_is_sound(run, path, seed):
    random, pages = Random(seed), path.stat().st_size // 4096
    zero(path, *random.sample(range(2, pages + 1), random.choice((3, 10, 30))))
    if seed % 4 == 0:
        path.write_bytes(path.read_bytes()[: 4096 * random.randrange(pages // 2, pages)])
    recovery.restore(run / "backup.db", path, path, recovery.kept_as(path))
    assert faults(path) == ([], None)


@pytest.mark.parametrize(
    "name", ["verdicts", "cruxes", "ledger", "window_changes", "call_bodies", "pieces"]
)
async def test_the_daemon_makes_again_what_could_not_be_salvaged(tmp_path, name):
    async with one_window(tmp_path) as s:
        await s.sim.run_until(START + 12 * HOUR)
        backups.copy(s.sim.path, tmp_path / "backup.db")
        await s.sim.run_until(RULED_AT + DAY)
        await s.sim.stop()
        zero(s.sim.path, root(s.sim.path, name))
        kept = recovery.kept_as(s.sim.path)
        recovery.restore(tmp_path / "backup.db", s.sim.path, s.sim.path, kept, s.sim.time)
        await s.sim.start()
        await s.sim.run_until(FINAL + 12 * HOUR)
        assert (s.window()["status"], set(s.cruxes("resolution"))) == ("final", {"Yes"})
        await s.sim.stop()
        assert faults(s.sim.path) == ([], None)


def test_with_no_file_to_salvage_the_time_since_the_backup_is_a_hole(run, tmp_path):
    path = tmp_path / "cruxd.db"
    recovery.restore(run / "backup.db", path, path, recovery.kept_as(path), START + 2 * DAY)
    holes = query(path, "SELECT DISTINCT since, until FROM holes WHERE cause = 'lost'")
    assert holes == [{"since": START + 12 * HOUR, "until": START + 2 * DAY}]


def test_a_file_of_the_last_release_is_restored_and_repaired(tmp_path):
    backup, path = (formats.load(1, tmp_path / name) for name in ("backup.db", "cruxd.db"))
    again = shutil.copy(path, tmp_path / "again.db")
    for each in (path, again):
        zero(each, root(each, "articles_fts_data"))
    assert cruxd("restore", backup, "--db", path).status == cruxd("repair", "--db", again).status
    assert faults(path) == faults(again) == ([], None)


def test_mistakes_change_nothing(run, path, tmp_path):
    other = formats.load(1, tmp_path / "other.db")
    assert "their ledgers differ" in cruxd("restore", other, "--db", path).mistake()
    assert "no database" in cruxd("restore", tmp_path / "none.db", "--db", path).mistake()
    assert "itself" in cruxd("restore", path, "--db", path).mistake()
    with open_for_writing(path):
        assert "in use" in cruxd("restore", run / "backup.db", "--db", path).mistake()
    assert facts(path) == facts(run / "whole.db")
