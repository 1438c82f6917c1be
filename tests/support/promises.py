"""What must hold after any run, however it was disturbed.

The database is held to three outside accounts: a journal of what the daemon logged and what the
models were sent, the world's own truth, and an undisturbed run.
"""

import json
import math
import re
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import pairwise
from statistics import fmean

import structlog

from cruxd.results.integrity import problems
from cruxd.sandbox import stand_ins
from cruxd.sandbox.world_player import SKILLS
from cruxd.state.records.times import HOUR, parse_time

_TIMES = ("window_start", "window_end", "sealed_at", "resolved_at", "deadline")
_SEALS = ("crux_sealed", "crux_invalid")


@contextmanager
def witnessing(setup, note, generator=None):
    """Pass each log event, and each prompt that a generator answers, to `note`."""

    def overheard(model, respond):
        def answer(prompt):
            response = respond(prompt)
            said = prompt.said[0]
            if "Main question: " not in said:  # a probe of a paused model
                return response
            note(
                {
                    "event": "prompt",
                    "at": setup.time,
                    "model": model,
                    "question": json.loads(re.search(r"^Main question: (.*)$", said, re.M)[1]),
                    "day": re.search(r"^Today: (.*)$", said, re.M)[1],
                    "urls": re.findall(r'https://\w+\.example/[^"\s]+', said),
                    "reply": response.text,
                }
            )
            return response

        return answer

    def logged(_, __, event):
        note(event | {"at": setup.time})
        raise structlog.DropEvent

    for seed, (model, skill) in enumerate(SKILLS.items()):
        setup.host.add(model, overheard(model, generator or stand_ins.generator(skill, seed)))
    before = structlog.get_config()
    structlog.configure([structlog.processors.format_exc_info, logged])
    try:
        yield
    finally:
        structlog.configure(**before)


class Record:
    """A database as a researcher reads it: through the views."""

    def __init__(self, db):
        self.windows = {row["window_id"]: row for row in _read(db, "window_scores")}
        self.cruxes = {row["crux_id"]: row for row in _read(db, "crux_scores")}
        self.board = _read(db, "scoreboard")
        # An article that was reworded has a row for each wording, and the first one counts.
        news = db.rows("SELECT url, min(seen_at) FROM news GROUP BY url")
        self.seen_at = {url: parse_time(at) for url, at in news}
        self.problems = [str(problem) for problem in problems(db)]
        self.final_cruxes = [c for c in self.cruxes.values() if c["window_status"] == "final"]
        self.final_windows = [w for w in self.windows.values() if w["status"] == "final"]
        self.void_windows = [w for w in self.windows.values() if w["status"] == "void"]


class Audit:
    """`broken` lists what failed, by promise. `compared` counts what was looked at.

    `lost` counts by reason those of the `due` windows that have no score, closed markets apart.
    """

    def __init__(self, record, journal, truth, calm=None):
        self._record, self._truth, self._calm = record, truth, calm
        self._journal = journal = _less_losses(journal, record)
        self._prompts = defaultdict(list)
        for entry in journal:
            if entry["event"] == "prompt":
                self._prompts[entry["model"], entry["question"], entry["day"]].append(entry)
        self.compared = Counter()
        self.lost = Counter(w["void_reason"] for w in record.void_windows)
        del self.lost["market_closed"]
        self.lost += Counter({"gone with the file": sum(e["event"] == "gone" for e in journal)})
        self.due = len(record.final_windows) + self.lost.total()
        checks = {
            "sealed": self._lost_or_doubled(),
            "prompts": self._leaks(),
            "zeros": self._unearned_zeros(),
            "scores": self._unlike_the_calm_run(),
            "truth": self._unlike_the_truth(),
            "endings": self._unexplained_endings(),
            "check": record.problems,
            "crashes": self._crashes(),
        }
        self.broken = {name: found for name, check in checks.items() if (found := list(check))}

    def _prompts_for(self, crux):
        window = self._record.windows[crux["window_id"]]
        return self._prompts[crux["model"], window["question"], window["day"]]

    def _lost_or_doubled(self):
        sealed_in = {}  # the place in the journal
        for place, entry in enumerate(self._journal):
            if entry["event"] not in _SEALS:
                continue
            self.compared["seals"] += 1
            crux = self._record.cruxes.get(entry["crux"], {})
            kept = tuple(crux.get(name) for name in ("window_id", "model", "question"))
            if kept != (entry["window"], entry["model"], entry.get("question")):
                yield f"crux {entry['crux']} was sealed, and is lost or changed"
            elif sealed_in.setdefault(entry["crux"], place) != place:
                yield f"crux {entry['crux']} was sealed twice"
            elif any(later in self._prompts_for(crux) for later in self._journal[place:]):
                yield f"the model was asked again after crux {entry['crux']} was sealed"
        held = [w for w in self._record.windows.values() if w["status"] != "void"]
        for one, other in pairwise(sorted(held, key=lambda w: (w["market_id"], w["window_start"]))):
            if one["market_id"] == other["market_id"] and other["window_start"] < one["window_end"]:
                yield f"windows {one['window_id']} and {other['window_id']} overlap"

    def _leaks(self):
        for crux in self._record.cruxes.values():
            start = crux["window_start"]
            for prompt in self._prompts_for(crux):
                self.compared["prompts"] += 1
                self.compared["prompts sent after the opening"] += prompt["at"] > start
                for url in prompt["urls"]:
                    self.compared["articles in prompts"] += 1
                    seen_at = self._record.seen_at.get(url, math.inf)
                    if not self._truth.public_at.get(url, math.inf) <= seen_at <= start:
                        yield f"the prompt for crux {crux['crux_id']} holds {url}"

    def _unearned_zeros(self):
        counted = defaultdict(list)
        for crux in self._record.final_cruxes:
            status, number = crux["status"], crux["crux_id"]
            if status == "missed":
                self.compared["missed cruxes"] += 1
                continue
            counted[crux["model"]].append(crux["kl"])
            self.compared["zeros"] += status != "resolved"
            rambled = any(not each["reply"].startswith("[") for each in self._prompts_for(crux))
            if status == "invalid" and not rambled:
                yield f"crux {number} is invalid, though its model gave no unusable answer"
            wrongly = status == "unresolvable" and self._true_verdict(crux) != (None, None)
            if wrongly and not self._went_unreported(crux):
                yield f"crux {number} is unresolvable, though the news settles it"
        for row in self._record.board:
            scores = counted[row["model"]]
            if row["n"] != len(scores) or (scores and not _same(row["voi_kl"], fmean(scores))):
                yield f"{row['model']}'s mean is not over the windows in which it answered"

    def _went_unreported(self, crux):
        """Nothing happened and no article was lost, in a window that the calm run cannot vouch for.

        A window that opens late has a later second half, in which its subject may get no report.
        """
        start, deadline = crux["window_start"], crux["deadline"]
        published = (url for url, at in self._truth.public_at.items() if start <= at <= deadline)
        return (
            self._calm is not None
            and all(each["window_start"] != start for each in self._calm.windows.values())
            and self._true_verdict(crux) == ("No", deadline)
            and all(url.partition("?")[0] in self._record.seen_at for url in published)
        )

    def _unlike_the_calm_run(self):
        if self._calm is None:
            return
        for kind, rows, calm_rows, key, figures in (
            ("windows", self._record.final_windows, self._calm.final_windows, (), _BASELINES),
            ("scores", self._record.final_cruxes, self._calm.final_cruxes, _CRUX, _SCORE),
        ):
            key = ("market_id", "window_start", *key)
            calm = {_pick(row, key): row for row in calm_rows if None not in _pick(row, key)}
            for row in rows:
                if twin := calm.get(_pick(row, key)):
                    self.compared[f"{kind} shared with the calm run"] += 1
                    if not all(map(_same, _pick(row, figures), _pick(twin, figures))):
                        yield f"{row} differs from the undisturbed {twin}"

    def _unlike_the_truth(self):
        scores = {}
        for window in self._record.final_windows:
            self.compared["final windows"] += 1
            market, start, end = _pick(window, ("market_id", "window_start", "window_end"))
            kl = scores[window["window_id"]] = self._truth.scores(market, start, end)
            right = len(kl), fmean(kl.values()), max(kl.values())
            if not all(map(_same, _pick(window, _BASELINES), right)):
                yield f"{window} should have the baselines {right}"
            if self._truth.closed_at.get(market, math.inf) < end + 72 * HOUR:
                yield f"{window} is final, though its market closed"
        for crux in self._record.final_cruxes:
            if crux["status"] == "resolved":
                self.compared["final scores"] += 1
                verdict = _, at = self._true_verdict(crux)
                if _pick(crux, ("resolution", "resolved_at")) != verdict:
                    yield f"{crux} should have the verdict {verdict}"
                elif not _same(crux["kl"], scores[crux["window_id"]][(at - 1) // HOUR * HOUR]):
                    yield f"{crux} has the wrong score"

    def _crashes(self):
        damaged = False
        for entry in self._journal:
            damaged = {"damage": True, "recovery": False}.get(entry["event"], damaged)
            if entry["event"] == "job_crashed" and not damaged:
                yield str(entry)

    def _unexplained_endings(self):
        for window in self._record.windows.values() if self._calm else ():
            closed = window["market_id"] in self._truth.closed_at
            reasons = ("resolver_outage", "price_gap", *["market_closed"] * closed)
            if window["status"] != "final" and window["void_reason"] not in reasons:
                yield f"{window} is neither final nor void for a true reason"

    def _true_verdict(self, crux):
        return self._truth.verdict(crux["question"], crux["deadline"])


_BASELINES = ("hours", "random_kl", "oracle_kl")
_CRUX = ("model", "question")
_SCORE = ("prior", "posterior", "kl")


def _less_losses(journal, record):
    """What came after a backup may go with the file. A window that went leaves the event `gone`."""
    for place, loss in enumerate(journal):
        if loss["event"] == "loss":
            held = {(w["market_id"], w["window_start"]) for w in record.windows.values()}
            since = journal[loss["since"] : place]
            opened = [(e["market"], e["at"]) for e in since if e["event"] == "window_opened"]
            gone = [{"event": "gone"} for window in opened if window not in held]
            kept = [e for e in since if e["event"] not in ("prompt", *_SEALS)]
            return [*journal[: loss["since"]], *kept, *gone, *journal[place + 1 :]]
    return journal


def _read(db, view):
    rows = [dict(row) for row in db.rows(f"SELECT * FROM {view}")]
    for row in rows:
        row["day"] = row.get("window_start", "")[:10]
        row |= {name: parse_time(row[name]) for name in _TIMES if row.get(name)}
    return rows


def _pick(row, names):
    return tuple(row[name] for name in names)


def _same(one, other):
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
