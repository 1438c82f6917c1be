"""The configuration's tables. Each description is the setting's entry in the reference."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from msgspec import Meta
from msgspec.structs import fields, replace

from cruxd.agents.llm.providers import ModelSettings
from cruxd.agents.relevance import RoutingSettings
from cruxd.daemon.config.forecasts import ForecastSettings
from cruxd.daemon.config.inferability import InferabilitySettings
from cruxd.daemon.config.search import (
    AskNewsTable,
    ExaTable,
    GdeltTable,
    SearchTable,
    WebSearchTable,
)
from cruxd.state.records.benchmark import Role
from cruxd.state.records.rules import WINDOW_DAYS, ScoringSettings
from cruxd.state.records.settings import SettingsTable, about
from cruxd.state.records.study import StudySettings
from cruxd.streams.mqtt.settings import MqttSettings
from cruxd.streams.nats.settings import NatsSettings
from cruxd.streams.news.identity import is_web_address
from cruxd.streams.news.page_settings import PageSettings
from cruxd.streams.news.settings import DEFAULT_FEEDS, FeedSettings
from cruxd.streams.polymarket.names import read_name
from cruxd.streams.polymarket.settings import PolymarketSettings
from cruxd.web.settings import WebSettings


def plain_tag(tag: str) -> str:
    """The same for a tag's label and its slug, such as "U.S. Politics" and "us-politics"."""
    return "".join(filter(str.isalnum, tag.casefold()))


class WindowSettings(SettingsTable, frozen=True, kw_only=True):
    per_day: Annotated[
        Annotated[int, Meta(ge=0)] | Literal["all"],
        about("The most windows that one day's draw opens."),
    ] = 10
    categorical_per_day: Annotated[
        int, about("Further windows a day on events with several exclusive outcomes.", 0)
    ] = 0
    spread: Annotated[
        bool | None,
        about(
            "Open fewer than `per_day` while markets are scarce, so that no day is empty. "
            "Unset, it is on, but not in a replay."
        ),
    ] = None
    watch: Annotated[
        tuple[str | int, ...],
        about("Draw only these markets or events, by id, slug or the address of their page."),
    ] = ()
    include_tags: Annotated[
        tuple[str, ...],
        about("Draw only markets with one of these tags, and any that are watched."),
    ] = ()
    exclude_tags: Annotated[tuple[str, ...], about("Draw no market with one of these tags.")] = ()
    min_articles: Annotated[int, about("The relevant articles that a market needs.", 0)] = 3
    article_days: Annotated[
        int, about("How old those articles, and a brief's, may be.", 1, 365)
    ] = 14
    brief_articles: Annotated[int, about("The most articles in a brief.", 0, 100)] = 10
    screen_briefs: Annotated[
        bool, about("Have the screener pick each brief from a wider search. A replay ignores it.")
    ] = False
    days: Annotated[int, about("A window's full length.", 1, 365)] = WINDOW_DAYS
    min_days: Annotated[
        Annotated[int, Meta(ge=1, le=365)] | None,
        about("No shorter window opens. Unset, it is 7, or `days` if that is less."),
    ] = None
    buffer_days: Annotated[
        int, about("A window ends at least this long before its market's planned end.", 0, 365)
    ] = 3
    min_life_days: Annotated[int, about("The shortest planned life of a market.", 0)] = 60
    min_volume: Annotated[float, about("The least volume that a market needs in all.", 0)] = 10_000
    min_month_volume: Annotated[float, about("The least volume that it needs in 30 days.", 0)] = (
        1_000
    )
    min_price: Annotated[float, about("A market's price must be above this.", 0, 1)] = 0.1
    max_price: Annotated[float, about("A market's price must be below this.", 0, 1)] = 0.9
    min_history_hours: Annotated[int, about("The price history that a market needs.", 0)] = 24
    answer_minutes: Annotated[int, about("How long a generator has to reply.", 1, 1440)] = 60
    seed: Annotated[
        int | None,
        about("It fixes the draws. Unset, it is random in a live run and 0 in a replay."),
    ] = None

    def __post_init__(self) -> None:
        if self.min_price >= self.max_price:
            raise ValueError("min_price must be below max_price")
        if self.fewest_days > self.days:
            raise ValueError("min_days is more than days, so no window could open; lower min_days")
        for entry in self.watch:
            try:
                read_name(str(entry))
            except ValueError as error:
                raise ValueError(f"watch: {error}") from None
        if not all(plain_tag(t) and t.isprintable() for t in self.include_tags + self.exclude_tags):
            raise ValueError('include_tags and exclude_tags hold names, such as "Politics"')
        if set(map(plain_tag, self.include_tags)) & set(map(plain_tag, self.exclude_tags)):
            raise ValueError("exclude_tags has a tag that include_tags has too; remove one")

    @property
    def fewest_days(self) -> int:
        return self.min_days or min(self.days, 7)


class ResolverSettings(SettingsTable, frozen=True, kw_only=True):
    max_searches: Annotated[int, about("The most searches in one run.", 1, 50)] = 10
    allow_generator: Annotated[
        bool, about("Let a generator's model be the resolver too, and so judge itself.")
    ] = False


class NewsSettings(SettingsTable, frozen=True, kw_only=True):
    embedding_model: Annotated[
        str, about('A Hugging Face name or a folder; with "" only words are matched.')
    ] = "Xenova/all-MiniLM-L6-v2"
    full_text: Annotated[bool, about("Fetch the pages of articles that the resolver reads.")] = (
        False
    )
    wider_feeds: Annotated[
        bool, about("Add US politics, business and statistics to the default feeds.")
    ] = False
    contact: Annotated[
        str, about("An address for the User-Agent; some sites need one.", pattern="^[ -~]*$")
    ] = ""


class BudgetSettings(SettingsTable, frozen=True, kw_only=True):
    dollars: Annotated[
        Annotated[float, Meta(ge=0)] | None, about("What the windows of one period may cost.")
    ] = None
    calls: Annotated[
        Annotated[int, Meta(ge=0)] | None, about("How many model calls and searches they may make.")
    ] = None
    days: Annotated[int, about("The length of that rolling period.", 1, 36_500)] = 30


class ProofSettings(SettingsTable, frozen=True, kw_only=True):
    authority_url: Annotated[
        str,
        about('An RFC 3161 authority that stamps the ledger\'s head; with "" it is only logged.'),
    ] = ""

    def __post_init__(self) -> None:
        if self.authority_url and not is_web_address(self.authority_url):
            raise ValueError("authority_url is not a web address; write it as https://example.org/")


class AlertSettings(SettingsTable, frozen=True, kw_only=True):
    webhook_env: Annotated[str, about("The name of the secret that holds the URL.")] = (
        "CRUXD_WEBHOOK"
    )

    def __post_init__(self) -> None:
        if not self.webhook_env.isidentifier():
            raise ValueError("webhook_env must be the name of a variable, not the URL itself")


class Config(SettingsTable, frozen=True, kw_only=True):
    database: Annotated[str, about("The SQLite file.", min_length=1)] = "cruxd.db"
    polymarket: PolymarketSettings = PolymarketSettings()
    windows: WindowSettings = WindowSettings()
    scoring: ScoringSettings = ScoringSettings()
    resolver: ResolverSettings = ResolverSettings()
    routing: RoutingSettings = RoutingSettings()
    news: NewsSettings = NewsSettings()
    pages: PageSettings | None = None
    asknews: AskNewsTable | None = None
    exa: ExaTable | None = None
    web_search: WebSearchTable | None = None
    gdelt: GdeltTable | None = None
    forecasts: ForecastSettings | None = None
    inferability: InferabilitySettings | None = None
    budget: BudgetSettings = BudgetSettings()
    study: StudySettings | None = None
    proof: ProofSettings = ProofSettings()
    web: WebSettings = WebSettings()
    alerts: AlertSettings | None = None
    mqtt: MqttSettings = MqttSettings()
    nats: NatsSettings | None = None
    feeds: tuple[FeedSettings, ...] = DEFAULT_FEEDS
    models: tuple[ModelSettings, ...] = ()

    @property
    def database_path(self) -> Path:
        return Path(self.database)

    def searches(self) -> dict[str, SearchTable]:
        """The search services that are turned on, by their tables' names."""
        return {name: table for name in SEARCH_TABLES if (table := getattr(self, name))}

    def without_outside_search(self) -> Self:
        """Turn off every search service and the fetching of pages, which know later events."""
        news = replace(self.news, full_text=False)
        return replace(self, news=news, pages=None, **dict.fromkeys(SEARCH_TABLES))

    def models_in(self, role: Role) -> list[ModelSettings]:
        return [model for model in self.models if role in model.roles]

    def assessors(self) -> list[str]:
        """The model and the reader of [inferability], if there is that table."""
        method = self.inferability and self.inferability.method(self.models)
        return [method.model, method.reader] if method else []

    def forecasters(self) -> list[str]:
        """Those who are asked about each window: none without a [forecasts] table."""
        return [model.name for model in self.models_in("forecaster") if self.forecasts]


SEARCH_TABLES = tuple(
    field.name
    for field in fields(Config)
    if any(SearchTable in getattr(kind, "__mro__", ()) for kind in get_args(field.type))
)
FEEDS_ONLY = (
    "this run is feeds only, so most cruxes will go unsettled or get a wrong No; "
    f"add {' or '.join(f'[{name}]' for name in SEARCH_TABLES)}"
)
