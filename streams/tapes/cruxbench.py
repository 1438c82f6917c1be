"""Reads the release of CruxBench's authors as a tape, and counts where our rules differ."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from cruxd.state.records.benchmark import Resolution
from cruxd.state.records.errors import UserError
from cruxd.state.records.text import storable
from cruxd.state.records.times import (
    DAY,
    HOUR,
    Instant,
    end_of_day,
    floor_hour,
    format_day,
    parse_datetime,
    parse_time,
)
from cruxd.state.records.world import Article, Market
from cruxd.streams.tapes.tape import Reading, Tape, TapeCrux, TapeForecast, TapeMarket, TapeWindow

Difference: TypeAlias = Literal["early", "late_no", "late_yes", "untimed", "carried"]

_TAIL = 72 * HOUR  # a window is final this long after its end
_POSTERIOR = 24 * HOUR
_LONGEST_WINDOW = 366 * DAY
_RESOLUTIONS: dict[str, Resolution] = {"yes": "Yes", "no": "No"}
_Shape = TypeVar("_Shape")


class _Crux(Struct):
    question: Any = None
    resolution_criteria: Any = None
    background_information: Any = None
    rationale: Any = None
    end_date: Any = None
    valid_period: bool | None = None
    resolvable: bool | None = None
    resolution: str | None = None
    resolution_datetime: str | None = None


class _Article(Struct):
    title: str | None = None
    url: str | None = None
    source: str | None = None
    summary: str | None = None
    pub_date: str | None = None


class _Window(Struct):
    start: str
    end: str
    period_idx: int = 0
    subquestions: list[Any] | None = None  # only the first counts, so only it must be well formed
    as_dicts: list[_Article] | None = None


class _EventId(Struct):
    id: int | str


class _Market(Struct, rename={"start": "startDate", "end": "endDate", "closed_at": "closedTime"}):
    id: int
    question: str
    active_windows: list[_Window]
    description: str | None = None
    resolution: str | None = None
    start: str | None = None
    end: str | None = None
    closed_at: str | None = None
    tags: list[str] | None = None
    events: list[_EventId] | None = None


class _Prices(Struct, rename={"yes": "Yes"}):
    yes: dict[str, Annotated[float, Meta(ge=0, le=1)]]


class _Activity(Struct):
    t0: str
    vol: list[Annotated[float, Meta(ge=0)]]


class _Forecast(Struct):
    ultimate_question: str
    period_idx: int = 0
    p_u: Annotated[float, Meta(ge=0, le=1)] | None = None


class Original(Struct):
    """A window as the authors score it, with no price carried and no time moved."""

    first_hour: Instant = 0
    prices: list[float] = []
    volumes: list[float] = []
    times: dict[str, Instant | None] = {}  # by model, for the cruxes that they count as resolved


class CruxBenchRelease:
    """Raises UserError, naming the file, for whatever is missing or malformed."""

    def __init__(self, folder: Path) -> None:
        self.differences: Counter[Difference] = Counter()
        self.originals: defaultdict[str, Original] = defaultdict(Original)  # by market
        self._folder = folder
        self._path = folder  # the file being read

    def read(self) -> Tape:
        try:
            return self._read()
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{self._path} is not as the release has it: {error}; copy it again"
            ) from None

    def _read(self) -> Tape:
        listed = self._load("data/ultimates.json", list[_Market])
        windows = [_window(each, span) for each in listed for span in each.active_windows]
        if not windows or not len({w.market_id for w in windows}) == len(listed) == len(windows):
            raise ValueError("it should list each market once, with one window")
        cruxes = [crux for path in self._generators() for crux in self._cruxes(path, windows)]
        readings = [reading for window in windows for reading in self._readings(window)]
        last = max(reading.time for reading in readings if not reading.gap)
        ends = {window.market_id: window.end for window in windows}
        briefs, forecasts = self._briefs(), self._forecasts(listed)
        return Tape(
            folder=self._folder,
            markets={str(each.id): _market(each, ends[str(each.id)], last) for each in listed},
            readings=[reading for reading in readings if reading.time <= last],
            news=list({article.url: article for article in chain(*briefs.values())}.values()),
            windows=[
                replace(w, brief=briefs.get(w.market_id), forecasts=tuple(forecasts[w.market_id]))
                for w in windows
            ],
            cruxes=cruxes,
        )

    def _load(self, name: str | Path, shape: type[_Shape]) -> _Shape:
        self._path = self._folder / name
        try:
            # Python's reader, since its writer leaves NaN in a gap, and Windows adds a mark.
            content = json.loads(self._path.read_bytes(), parse_constant=lambda _: None)
        except OSError as error:
            raise UserError(
                f"cannot read {self._path}: {error.strerror}; give the top folder of a whole copy "
                "of the release, which holds data/ and outputs/"
            ) from None
        return msgspec.convert(content, shape, strict=False)

    def _generators(self) -> list[Path]:
        found = sorted(self._folder.glob("outputs/*/**/resolved.json"))
        if not found:
            raise UserError(
                f"{self._folder / 'outputs'} has no MODEL/resolved.json; copy the whole release"
            )
        return [path.relative_to(self._folder) for path in found]

    def _name(self, path: Path) -> str:
        """A generator is named after its folder, or after its whole path if that is not enough."""
        alike = sum(other.parent.name == path.parent.name for other in self._generators())
        return path.parent.relative_to("outputs").as_posix() if alike > 1 else path.parent.name

    def _forecasts(self, listed: list[_Market]) -> dict[str, list[TapeForecast]]:
        """Their files name a market by its question, and a model by its path with no slashes."""
        names = {"_".join(path.parent.parts[1:]): self._name(path) for path in self._generators()}
        found: dict[str, list[TapeForecast]] = {str(market.id): [] for market in listed}
        asked = {(m.question, m.active_windows[0].period_idx): str(m.id) for m in listed}
        top = self._folder / "outputs_forecast"
        for path in sorted([*top.glob("*/**/baseline_pu.json"), *top.glob("*/**/subq_pu__*.json")]):
            forecaster = names.get("_".join(path.parent.relative_to(top).parts), path.parent.name)
            rows = self._load(path.relative_to(self._folder), list[_Forecast])
            given = {(row.ultimate_question, row.period_idx): row.p_u for row in rows}
            if strays := given.keys() - asked.keys():
                raise ValueError(f"data/ultimates.json lacks its question {min(strays)[0][:80]!r}")
            shown = path.stem.partition("__")[2]
            if shown and shown not in names:
                raise ValueError(f"outputs/ lacks its generator {shown}")
            for key, market_id in asked.items():
                if shown or key in given:  # where a crux was skipped, the baseline stands in
                    forecast = TapeForecast(forecaster, given.get(key), names.get(shown))
                    found[market_id].append(forecast)
        return found

    def _cruxes(self, path: Path, windows: list[TapeWindow]) -> Iterator[TapeCrux]:
        """The authors count every market for every model, so a missing answer scores 0."""
        model = self._name(path)
        answers = {
            (str(market.id), parse_time(span.start)): span.subquestions
            for market in self._load(path, list[_Market])
            for span in market.active_windows
        }
        if strays := answers.keys() - {(window.market_id, window.start) for window in windows}:
            raise ValueError(f"data/ultimates.json lacks its window of market {min(strays)[0]}")
        for window in windows:
            given = answers.get((window.market_id, window.start))
            first = given[0] if given and isinstance(given[0], dict) else {}
            yield self._crux(model, msgspec.convert(first, _Crux, strict=False), window)

    def _crux(self, model: str, given: _Crux, window: TapeWindow) -> TapeCrux:
        crux = TapeCrux(
            market_id=window.market_id,
            window_start=window.start,
            sealed_at=window.start,
            model=model,
            question=_text(given.question),
            criteria=_text(given.resolution_criteria),
            background=_text(given.background_information),
            rationale=_text(given.rationale),
            end_date=_text(given.end_date) or None,
        )
        if not crux.question:
            return replace(crux, status="invalid", reason="the release has no crux")
        if given.valid_period is False:
            return replace(crux, status="invalid", reason="its deadline is after the window")

        latest = end_of_day(window.end - DAY)
        resolution = _RESOLUTIONS.get(_text(given.resolution).lower())
        resolved_at = _optional_time(given.resolution_datetime)
        if given.resolvable:
            self.originals[window.market_id].times[model] = resolved_at
        if not (given.resolvable and resolution and resolved_at):
            self.differences["untimed"] += bool(given.resolvable)
            resolution = resolved_at = None
        elif resolved_at <= window.start:
            self.differences["early"] += 1
        elif resolved_at > latest and resolution == "No":
            self.differences["late_no"] += 1
            resolved_at = latest
        elif resolved_at > latest:
            self.differences["late_yes"] += 1
            return replace(crux, status="invalid", reason="its event came after the window")
        # The authors do not hold a time to the crux's own deadline, so the deadline makes room.
        stated = _written_day(crux.end_date) or latest
        deadline = min(max(stated, resolved_at or 0, window.start), latest)
        return replace(
            crux,
            end_date=format_day(deadline),
            recorded=True,
            resolution=resolution,
            resolved_at=resolved_at,
        )

    def _readings(self, window: TapeWindow) -> Iterator[Reading]:
        """As the authors do: each hour's last point, filled forward, from their first hour on."""
        market_id = window.market_id
        activity = self._load(f"data/hourly_activity/{market_id}.json", _Activity)
        first, last = floor_hour(parse_time(activity.t0)), window.end + _TAIL
        if not window.start - _LONGEST_WINDOW < first < window.end:
            raise ValueError("t0 is nowhere near the market's window")
        points = self._load(f"data/hourly_prices/{market_id}.json", _Prices).yes
        timed = sorted((parse_time(time), price) for time, price in points.items())
        by_hour = {floor_hour(time): price for time, price in timed}
        price = next((by_hour[hour] for hour in reversed(by_hour) if hour <= first), None)
        if price is None:
            raise ValueError("it has no price by the first hour of the market's activity")
        volumes = dict(zip(range(first, last + 1, HOUR), activity.vol, strict=False))
        self.differences["carried"] += window.end + _POSTERIOR - HOUR not in volumes
        original = self.originals[market_id]
        original.first_hour, original.volumes = first, list(volumes.values())
        for hour in range(first, last + 1, HOUR):
            price = by_hour.get(hour, price)
            if hour in volumes:
                original.prices.append(price)
            yield Reading(market_id, hour, price, volumes.get(hour, 0.0))
        yield Reading(market_id, last + HOUR, None, 0.0, "unwatched")

    def _briefs(self) -> dict[str, tuple[Article, ...]]:
        name = "data/ultimates_w_news.json"
        listed = self._load(name, list[_Market]) if (self._folder / name).exists() else ()
        return {
            str(market.id): tuple(
                _article(each, parse_time(span.start))
                for each in span.as_dicts or ()
                if _text(each.url) and _text(each.title)
            )
            for market in listed
            for span in market.active_windows
        }


def _article(given: _Article, start: Instant) -> Article:
    published_at = _optional_time(given.pub_date)
    return Article(
        url=_text(given.url),
        source=_text(given.source),
        title=_text(given.title),
        summary=_text(given.summary),
        published_at=published_at,
        seen_at=min(published_at or start, start),
    )


def _market(given: _Market, window_end: Instant, last: Instant) -> TapeMarket:
    """It closes by the tape's end, to reveal its outcome, but not so soon as to void its window."""
    return TapeMarket(
        Market(
            id=str(given.id),
            question=_text(given.question),
            description=_text(given.description),
            event_id=str(given.events[0].id) if given.events else None,
            tags=tuple(given.tags or ()),
            start=_optional_time(given.start),
            end=_optional_time(given.end),
            closed_at=min(max(_optional_time(given.closed_at) or 0, window_end + _TAIL), last),
            outcome=_RESOLUTIONS.get(_text(given.resolution).lower()),
        )
    )


def _window(market: _Market, span: _Window) -> TapeWindow:
    """The authors' baselines run 23 hours past a window's end, so ours ends a day later."""
    start, end = parse_time(span.start), floor_hour(parse_time(span.end)) + DAY
    if not DAY < end - start < _LONGEST_WINDOW:
        raise ValueError(f"the window of market {market.id} runs from {span.start} to {span.end}")
    return TapeWindow(market_id=str(market.id), start=start, end=end)


def _text(value: object) -> str:
    """A model may have written a list where text was asked for, or half an emoji."""
    return storable(str(value or "")).strip()


def _optional_time(text: str | None) -> Instant | None:
    try:
        return parse_time(text or "")
    except ValueError:
        return None


def _written_day(text: str | None) -> Instant | None:
    try:
        return int(parse_datetime(text or "").replace(tzinfo=UTC).timestamp())
    except ValueError:
        return None
