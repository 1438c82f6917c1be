"""Reads a tape's folder, and checks all of it before anything is played."""

from pathlib import Path

from cruxd.state.records.errors import UserError
from cruxd.state.records.times import YEAR, format_day
from cruxd.state.records.world import Article
from cruxd.streams.tapes.market_rows import read_markets
from cruxd.streams.tapes.series_rows import read_news_file, read_prices
from cruxd.streams.tapes.tape import Reading, Tape, TapeCrux, TapeWindow
from cruxd.streams.tapes.window_rows import read_cruxes, read_windows


def read_tape(folder: Path) -> Tape:
    """Raises UserError for a wrong tape. A malformed price or article is only skipped."""
    markets_file, prices_file = _require(folder, "markets.jsonl"), _require(folder, "prices.csv")
    windows_file, cruxes_file = _find(folder, "windows.jsonl"), _find(folder, "cruxes.jsonl")
    news_file = _find(folder, "news.jsonl")
    if cruxes_file and not windows_file:
        raise UserError(f"{cruxes_file} needs a windows.jsonl beside it; add one with its windows")

    # The small files come first, so that a mistake in one is reported at once.
    markets = read_markets(markets_file)
    windows = read_windows(windows_file, markets) if windows_file else None
    cruxes = read_cruxes(cruxes_file, markets, windows or []) if cruxes_file else []
    _refuse_stray_forecasts(windows_file, windows or [], cruxes)
    readings, skipped_readings = read_prices(prices_file, markets)
    _refuse_stray_windows(windows_file, windows or [], readings)
    news, skipped_news = read_news_file(news_file) if news_file else ([], 0)
    return Tape(
        folder=folder,
        markets=markets,
        readings=readings,
        news=news,
        windows=windows,
        cruxes=cruxes,
        skipped=skipped_readings + skipped_news,
    )


def read_news(folder: Path) -> list[Article]:
    """A tape's news alone, in the order seen. The folder needs no other file."""
    path = _find(folder, "news.jsonl")
    news = read_news_file(path)[0] if path else []
    if not news:
        raise UserError(f"the tape {folder} has no news; give a folder with a news.jsonl")
    return news


def read_articles(path: Path) -> list[Article]:
    """A file in the format of a tape's news, whose rows may also have a `text`."""
    articles = read_news_file(path, texts=True)[0]
    if not articles:
        raise UserError(f"{path} has no articles; give a file like a tape's news.jsonl")
    return articles


def _find(folder: Path, name: str) -> Path | None:
    try:
        found = sorted(
            path for path in folder.iterdir() if path.name.lower() in (name, f"{name}.gz")
        )
    except OSError as error:
        raise UserError(
            f"cannot read the tape {folder}: {error.strerror}; "
            "give the folder that holds markets.jsonl and prices.csv"
        ) from None
    if len(found) > 1:
        raise UserError(f"{folder} has both {found[0].name} and {found[1].name}; remove one")
    return found[0] if found else None


def _require(folder: Path, name: str) -> Path:
    if path := _find(folder, name):
        return path
    raise UserError(f"{folder / name} is missing; a tape needs markets.jsonl and prices.csv")


def _refuse_stray_forecasts(
    path: Path | None, windows: list[TapeWindow], cruxes: list[TapeCrux]
) -> None:
    answered = {
        (crux.market_id, crux.window_start, crux.model) for crux in cruxes if crux.sample == 1
    }
    for window in windows:
        for name in filter(None, (each.generator for each in window.forecasts)):
            if (window.market_id, window.start, name) not in answered:
                raise UserError(
                    f"{path}, line {window.line}: a forecast needs the crux of {name}; "
                    "add it to cruxes.jsonl, or remove the forecast"
                )


def _refuse_stray_windows(
    path: Path | None, windows: list[TapeWindow], readings: list[Reading]
) -> None:
    for window in windows:
        if not readings[0].time - YEAR < window.start < readings[-1].time + YEAR:
            raise UserError(
                f"{path}, line {window.line}: {format_day(window.start)} is over a year from any "
                "price; correct its year"
            )
