"""The `[forecasts]` table. A window keeps the one that it opened under."""

from typing import Annotated, get_args

from msgspec import Meta, Struct

from cruxd.state.records.forecasts import NewsMode
from cruxd.state.records.times import DAY, Instant


class ForecastSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    modes: Annotated[
        tuple[NewsMode, ...], Meta(description="What news each forecaster is given, in turn.")
    ] = get_args(NewsMode)
    cruxes: Annotated[bool, Meta(description="Ask for a forecast given each crux too.")] = True
    repeat_days: Annotated[
        int, Meta(description="Ask again this often in a window; 0 is never.", ge=0, le=365)
    ] = 0
    articles: Annotated[
        int, Meta(description="Naive RAG's n, and the most that a search returns.", ge=1, le=100)
    ] = 10
    article_days: Annotated[
        int, Meta(description="How far back a forecast's searches reach.", ge=1, le=365)
    ] = 30
    max_searches: Annotated[
        int, Meta(description="The most searches in one agentic forecast.", ge=1, le=50)
    ] = 5
    embedding_model: Annotated[
        str | None, Meta(description="Orders what a search finds. Unset, it is that of [news].")
    ] = None
    answer_minutes: Annotated[
        int, Meta(description="How long a forecaster has to reply.", ge=1, le=1440)
    ] = 120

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
