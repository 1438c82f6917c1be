"""A few seeds of the simulation, and proof that each of its checks can fail."""

import asyncio
import copy

import pytest

from cruxd.state.files import open_for_writing
from tests.support import fault_simulation
from tests.support.promises import Audit, Record

SEEDS = (2, 12, 32)  # one world, so one undisturbed run


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return asyncio.run(fault_simulation.calm_record(SEEDS[0], tmp_path_factory.mktemp("calm")))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, done = tmp_path_factory.mktemp("runs"), {}

    def run(seed):
        path = folder / f"{seed}.db"
        if seed not in done:
            done[seed] = path, *asyncio.run(fault_simulation.run(seed, path))
        return done[seed]

    return run


@pytest.mark.parametrize("seed", SEEDS)
def test_a_disturbed_run_breaks_no_promise(runs, calm, seed):
    path, journal, truth, trouble = runs(seed)
    audit = Audit(fault_simulation.read(path), journal, truth, calm)
    assert audit.broken == {}, f"python -m benchmarks.simulation --first {seed} --runs 1"
    assert len(trouble) > 1
    assert audit.compared["final scores"] and audit.compared["articles in prompts"]


def first(journal, event):
    return next(entry for entry in journal if entry["event"] == event)


def resolved(record):
    return next(crux for crux in record.final_cruxes if crux["status"] == "resolved")


def lose_a_crux(record, journal):
    del record.cruxes[first(journal, "crux_sealed")["crux"]]


def seal_twice(record, journal):
    journal.append(dict(first(journal, "crux_sealed")))


def ask_again(record, journal):
    journal.append(dict(first(journal, "prompt")))


def open_twice(record, journal):
    record.windows[0] = record.final_windows[0] | {"window_id": 0}


def show_later_news(record, journal):
    first(journal, "prompt")["urls"].append(max(record.seen_at, key=record.seen_at.get))


def backdate_news(record, journal):
    record.seen_at[first(journal, "prompt")["urls"][0]] = 0


def blame_the_model(record, journal):
    resolved(record)["status"] = "invalid"


def blame_the_crux(record, journal):
    resolved(record)["status"] = "unresolvable"


def count_a_miss(record, journal):
    resolved(record)["status"] = "missed"


def nudge_the_scores(record, journal):
    for crux in record.final_cruxes:
        crux["kl"] = (crux["kl"] or 0) + 1e-7


def nudge_the_baselines(record, journal):
    for window in record.final_windows:
        window["random_kl"] += 1e-7


def never_end(record, journal):
    record.final_windows[0]["status"] = "settling"


def void_for_no_reason(record, journal):
    record.final_windows[0] |= {"status": "void", "void_reason": "market_closed"}


def move_a_verdict(record, journal):
    resolved(record)["resolved_at"] -= 1


@pytest.mark.parametrize(
    ("fault", "promise"),
    [
        *((fault, "sealed") for fault in (lose_a_crux, seal_twice, ask_again, open_twice)),
        *((fault, "endings") for fault in (never_end, void_for_no_reason)),
        *((fault, "prompts") for fault in (show_later_news, backdate_news)),
        *((fault, "zeros") for fault in (blame_the_model, blame_the_crux, count_a_miss)),
        *((fault, "scores") for fault in (nudge_the_scores, nudge_the_baselines)),
        *((fault, "truth") for fault in (nudge_the_scores, nudge_the_baselines, move_a_verdict)),
    ],
)
def test_a_planted_fault_breaks_its_promise(runs, calm, fault, promise):
    path, journal, truth, _ = runs(SEEDS[1])
    record, journal = fault_simulation.read(path), copy.deepcopy(journal)
    fault(record, journal)
    assert promise in Audit(record, journal, truth, calm).broken


def test_a_wrong_price_in_the_file_fails_the_check(runs, tmp_path):
    path, journal, truth, _ = runs(SEEDS[1])
    (changed := tmp_path / "changed.db").write_bytes(path.read_bytes())
    with open_for_writing(changed) as db:
        db.execute("UPDATE bars SET price = 0.5 WHERE hour % 86400 = 0")
        assert "check" in Audit(Record(db), journal, truth).broken
