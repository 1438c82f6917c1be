"""`[budget]` as one limit on a whole run, since a virtual month passes in minutes."""

from cruxd.daemon.config.settings import Config
from cruxd.daemon.services.budget import Budget, covers
from cruxd.daemon.services.roster import Roster
from cruxd.results.output.wording import money
from cruxd.state import backtests
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.errors import OverBudget
from cruxd.state.records.times import Now
from cruxd.state.spending import Cost


class Cap(Budget):
    """No call is made unless the most that it could cost is left. Earlier sittings count."""

    def __init__(self, db: Database, config: Config, roster: Roster, now: Now) -> None:
        super().__init__(db, config, roster, now)
        self.refusal: str | None = None  # why the last call that was refused could not be made

    def allow(self, attribution: Attribution, dollars: float | None) -> None:
        if self.covers(Cost(dollars or 0.0, 1)):
            return
        limits = self._config.budget
        if self.covers(Cost(0.0, 1)) or limits.calls is None:
            self.refusal = (
                f"the budget of {money(limits.dollars)} cannot cover another call, "
                f"which could cost {money(dollars or 0.0)} at its max_tokens"
            )
        else:
            self.refusal = f"the budget of {limits.calls:,} calls is spent"
        raise OverBudget(self.refusal)

    def covers(self, cost: Cost) -> bool:
        if not self._limited:
            return True
        limits = self._config.budget
        whole = Cost(limits.dollars or 0.0, limits.calls or 0)
        return covers(limits, whole - backtests.own_spending(self._db), cost)
