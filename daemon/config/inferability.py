"""The `[inferability]` table."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec.structs import replace

from cruxd.agents.llm.providers import ModelSettings
from cruxd.state.records.settings import SettingsTable, about
from cruxd.state.records.times import DAY, Instant, floor_day


class Method(SettingsTable, frozen=True, kw_only=True):
    """All that a result depends on. An assessment keeps the one that it was queued under."""

    model: Annotated[
        str, about('The model that estimates probabilities; "" is the first forecaster.')
    ] = ""
    reader: Annotated[
        str, about('The model that searches, rates and summarises; "" is the same model.')
    ] = ""
    lead_days: Annotated[
        int, about("Whole days of news left out before the day of the resolution.", 0, 365)
    ] = 1
    news_days: Annotated[int, about("How far before the cut-off the search reaches.", 1, 730)] = 60
    candidates: Annotated[int, about("The most articles found and rated.", 1, 1000)] = 80
    articles: Annotated[int, about("The most that are kept, and get a CIL.", 1, 500)] = 30
    dependency_days: Annotated[
        int, about("How long one event can directly affect another.", 1, 365)
    ] = 30
    clusters: Annotated[
        int, about("The most earlier events for an article. Each doubles the cost.", 1, 8)
    ] = 3
    repeats: Annotated[int, about("How often each probability is asked for.", 1, 20)] = 2
    threshold: Annotated[
        float, about("A question is L1 if some article's CIL is above this.", 0, 1)
    ] = 0.7
    top_articles: Annotated[int, about("The articles shown to a top-CIL forecast.", 1, 100)] = 10
    forecasts: Annotated[
        int, about("Pairs of forecasts, from those articles and from none.", 0, 100)
    ] = 5

    def __post_init__(self) -> None:
        if self.articles > self.candidates:
            raise ValueError("articles is more than candidates; raise candidates")

    def cutoff(self, resolved_at: Instant) -> Instant:
        """A midnight, so that a small correction of the time changes no prompt."""
        return floor_day(resolved_at) - self.lead_days * DAY


class InferabilitySettings(Method, frozen=True, kw_only=True):
    per_day: Annotated[
        int, about("Questions assessed each day without being asked for.", 0, 1000)
    ] = 0
    of: Annotated[
        tuple[Literal["markets", "cruxes"], ...],
        about("The kinds of question for `per_day` and `cruxd inferability --all`."),
    ] = ("markets",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.of:
            raise ValueError('of is empty; list "markets", "cruxes" or both')

    def method(self, models: Sequence[ModelSettings]) -> Method:
        """With both models named. The first is "" if there is none to take."""
        first = next((each.name for each in models if "forecaster" in each.roles), "")
        model = self.model or first
        own = Method(**{name: getattr(self, name) for name in Method.__struct_fields__})
        return replace(own, model=model, reader=self.reader or model)
