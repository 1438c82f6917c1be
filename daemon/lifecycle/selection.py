"""The operator's choice among the markets: a watch list, and tags to include or exclude. Pure."""

from functools import lru_cache

from cruxd.daemon.config.settings import WindowSettings, plain_tag
from cruxd.daemon.lifecycle import topics
from cruxd.state.records.choice import Choice
from cruxd.state.records.world import Market
from cruxd.streams.polymarket.names import read_name


def rejection(market: Market, settings: WindowSettings) -> str | None:
    if _has_tag(market, settings.exclude_tags):
        return "excluded_tag"
    chosen = _is_watched(market, settings) or _has_tag(market, settings.include_tags)
    return "not_chosen" if (settings.watch or settings.include_tags) and not chosen else None


def overrides_topic(market: Market, settings: WindowSettings) -> bool:
    """Whether it was asked for by name, or by a tag that is itself a topic that the paper drops."""
    dropped = tuple(filter(topics.is_excluded_tag, settings.include_tags))
    return _is_watched(market, settings) or _has_tag(market, dropped)


def choice_of(settings: WindowSettings, *, spread: bool) -> Choice:
    tags = settings.include_tags, settings.exclude_tags
    return Choice(len(settings.watch), *tags, settings.days, spread)


class Unmatched:
    """The entries of the watch list, and the tags, that no market so far has answered to."""

    def __init__(self, settings: WindowSettings) -> None:
        self._names = {read_name(str(entry))[0]: str(entry) for entry in settings.watch}
        self._tags = {plain_tag(tag): tag for tag in settings.include_tags + settings.exclude_tags}

    def see(self, market: Market) -> None:
        for name in _names(market) if self._names else ():
            self._names.pop(name, None)
        for tag in market.tags if self._tags else ():
            self._tags.pop(plain_tag(tag), None)

    def left(self) -> list[str]:
        return [*self._names.values(), *self._tags.values()]


def _is_watched(market: Market, settings: WindowSettings) -> bool:
    return bool(settings.watch) and not _watched(settings.watch).isdisjoint(_names(market))


def _names(market: Market) -> list[str]:
    return [name.lower() for name in (market.id, *market.slugs)]


@lru_cache(maxsize=2)
def _watched(watch: tuple[str | int, ...]) -> frozenset[str]:
    return frozenset(read_name(str(entry))[0] for entry in watch)


def _has_tag(market: Market, tags: tuple[str, ...]) -> bool:
    return bool(tags) and not set(map(plain_tag, tags)).isdisjoint(map(plain_tag, market.tags))
