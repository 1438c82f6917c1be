"""Who is back-tested, on which windows and at what cost. Each mistake shows here, unpaid."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cruxd.agents.llm.providers import ModelSettings
from cruxd.daemon.config.settings import Config
from cruxd.daemon.services import budget
from cruxd.daemon.services.budget import Estimate, Work
from cruxd.daemon.services.roster import Roster
from cruxd.results.output.wording import counted
from cruxd.state import backtests, cruxes, meta, windows
from cruxd.state.database import Database
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, format_day, parse_time

# The others, and any page, answer with the web as it is today.
_DATED_SEARCHES = ("asknews", "exa", "gdelt")
# Guesses, since a virtual clock times no call.
_SECONDS_A_CALL = {"generate": 60, "close": 10, "verify": 20}


class BacktestPlan(Struct, frozen=True):
    windows: int
    cruxes: int
    cost: Estimate
    seconds: float
    waits_for_searches: bool  # and not for the models
    cautions: list[str]


def settings_for(config: Config, names: Sequence[str]) -> Config:
    """The configuration cut down to these generators, the judges and the dated searches."""
    tested = [_entry(config, name) for name in dict.fromkeys(names)]
    if not config.models_in("resolver"):
        raise UserError('no model could settle the cruxes; list one with roles = ["resolver"]')
    listed = {model.name: replace(model, roles=("generator",)) for model in tested}
    for role in ("resolver", "verifier"):
        for judge in config.models_in(role)[:1]:
            roles = listed[judge.name].roles if judge.name in listed else ()
            listed[judge.name] = replace(judge, roles=(*roles, role))
    return replace(
        config.without_outside_search(),
        models=tuple(listed.values()),
        forecasts=None,
        inferability=None,
        study=None,
        **{name: getattr(config, name) for name in _DATED_SEARCHES},
    )


def cutoff_of(model: ModelSettings) -> Instant:
    return parse_time(str(model.knowledge_cutoff))


def fair_windows(source: Database, config: Config) -> list[int]:
    """Those after the latest cutoff, so that the models meet the same ones."""
    if meta.mode(source) == "backtest":
        raise UserError(f"{source.path} is a back-test itself; give the run that it was made from")
    latest = max(config.models_in("generator"), key=cutoff_of)
    found = backtests.windows_after(source, cutoff_of(latest))
    if not found:
        starts = [window.start for window in windows.every(source) if window.status == "final"]
        last = f"the last opened on {format_day(max(starts))}" if starts else "none is final yet"
        raise UserError(
            f"no final window opened after {latest.knowledge_cutoff}, the knowledge cutoff of "
            f"{latest.name}; {last}"
        )
    return found


def plan(db: Database, config: Config, roster: Roster, *, resuming: bool) -> BacktestPlan:
    """For a source, the whole back-test. For a back-test's own file, what is left of it."""
    generators = [model.name for model in config.models_in("generator")]
    if resuming:
        left = [window.id for window in windows.unfinished(db)]
        entries = {each.model: each.entry for each in backtests.every(db)}
        asking = [entries[crux.model] for crux in cruxes.asking(db)]
        undecided = len(asking) + len(cruxes.watched(db))
    else:
        left = fair_windows(db, config)
        asking = [m.name for m in config.models_in("generator") for _ in range(m.samples)]
        asking *= len(left)
        undecided = len(asking)
    work = [
        *(Work("generate", name, asking.count(name)) for name in generators),
        Work("close", roster.judge("resolver") or "", undecided),
        Work("verify", roster.judge("verifier") or "", len(left)),
    ]
    # A live window's cruxes share one call to the verifier, which a lone crux pays for whole.
    measured = budget.measure(db, config)
    is_measured = any(each.key in measured for each in work)
    usage = {each.key: budget.usage_of(config, roster, measured, each) for each in work}
    usage[work[-1].key] = replace(usage[work[-1].key], calls=1)
    busy = dict.fromkeys(roster.clients, 0.0)
    for each in work:
        seconds = each.count * usage[each.key].calls * _SECONDS_A_CALL[each.purpose]
        busy[each.model] += seconds / roster.clients[each.model].settings.concurrency
    cost = replace(budget.priced(config, roster, usage, work), measured=is_measured)
    # A closing run makes about one search to a request, and a service takes them one at a time.
    searches = undecided * usage[work[1].key].calls
    tables = filter(None, (getattr(config, name) for name in _DATED_SEARCHES))
    waiting = searches * max((table.spacing_seconds for table in tables), default=0)
    seconds = max(waiting, *busy.values())
    cautions = _cautions(db, config, left, roster)
    return BacktestPlan(len(left), undecided, cost, seconds, waiting > max(busy.values()), cautions)


def _entry(config: Config, name: str) -> ModelSettings:
    found = next((model for model in config.models if model.name == name), None)
    if found is None:
        listed = ", ".join(model.name for model in config.models) or "none"
        raise UserError(f"no model under [[models]] is named {name}; those listed are: {listed}")
    if found.is_entrant:
        raise UserError(f"{name} is an outside entrant, which could look up what happened")
    if "generator" not in found.roles:
        raise UserError(f'{name} writes no cruxes; add "generator" to its roles')
    if found.knowledge_cutoff is None:
        raise UserError(
            f"{name} has no knowledge_cutoff, so no window is known to be fair; "
            "add one to its entry, such as knowledge_cutoff = 2026-01-31"
        )
    return found


def _cautions(db: Database, config: Config, window_ids: Sequence[int], roster: Roster) -> list[str]:
    """Where the new cruxes would not be settled as the recorded ones were."""
    cautions = []
    resolver = roster.judge("resolver")
    if others := sorted(backtests.resolvers(db) - {resolver}):
        cautions.append(
            f"Other cruxes were settled by {' and '.join(others)}, and the new ones will be "
            f"settled by {resolver}, so a gap may be the resolvers' and not the models'."
        )
    used, now = backtests.searches_used(db, window_ids), config.searches()
    if lacking := sorted(name for name in used if name.lower() not in now):
        cautions.append(
            f"The recorded cruxes were settled with {' and '.join(lacking)}, which this back-test "
            "lacks, so fewer of the new ones may resolve."
        )
    if now and not used and any(cruxes.of_window(db, each) for each in window_ids):
        cautions.append(
            "No outside search is recorded for the other models' cruxes, so more of the new ones "
            "may resolve."
        )
    if backtests.has_read_pages(db):
        cautions.append(
            "The recorded cruxes had the pages that they name read. A back-test reads none, so "
            "fewer of the new ones may resolve."
        )
    whole_from = meta.get(db, "pruned_before") or 0
    if not now and (n := sum(windows.get(db, each).start < whole_from for each in window_ids)):
        cautions.append(
            f"The news of {counted(n, 'window')} has been pruned, so most of those will stay "
            "undecided without a search service."
        )
    return cautions
