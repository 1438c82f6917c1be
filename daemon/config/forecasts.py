"""The `[forecasts]` table. A window keeps the one that it opened under."""

from typing import Annotated, get_args

from cruxd.state.records.forecasts import NewsMode
from cruxd.state.records.settings import SettingsTable, about
from cruxd.state.records.times import DAY, Instant


class ForecastSettings(SettingsTable, frozen=True, kw_only=True):
    modes: Annotated[
        tuple[NewsMode, ...], about("What news each forecaster is given, in turn.")
    ] = get_args(NewsMode)
    cruxes: Annotated[bool, about("Ask for a forecast given each crux too.")] = True
    repeat_days: Annotated[int, about("Ask again this often in a window; 0 is never.", 0, 365)] = 0
    articles: Annotated[
        int, about("The most articles that a forecast's search returns.", 1, 100)
    ] = 10
    article_days: Annotated[int, about("How far back a forecast's searches reach.", 1, 365)] = 30
    max_searches: Annotated[int, about("The most searches in one agentic forecast.", 1, 50)] = 5
    embedding_model: Annotated[
        str | None, about("The model that orders search results. Unset, it is that of [news].")
    ] = None
    answer_minutes: Annotated[int, about("How long a forecaster has to reply.", 1, 1440)] = 120

    def __post_init__(self) -> None:
        if not self.modes or len(set(self.modes)) < len(self.modes):
            raise ValueError("modes must list at least one mode, and none twice")
        if self.cruxes and "brief" not in self.modes:
            raise ValueError(
                'modes lacks "brief", against which cruxes are measured; '
                "add it, or set cruxes = false"
            )
        if self.repeat_days and self.modes == ("brief",):
            raise ValueError(
                "repeat_days has nothing to repeat, since the brief is frozen; add another mode"
            )

    def rounds(self, start: Instant, end: Instant) -> list[tuple[Instant, NewsMode]]:
        """What each forecaster is asked about a window, and when, leaving out its cruxes."""
        moments = range(start, end, self.repeat_days * DAY or end - start)
        return [
            (moment, mode)
            for moment in moments
            for mode in self.modes
            if moment == start or mode != "brief"
        ]
