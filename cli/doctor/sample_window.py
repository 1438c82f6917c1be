"""For trying a model with nothing stored: a made-up window, and a meter that keeps no books."""

from cruxd.state.records.benchmark import Exchange, Template, Window
from cruxd.state.records.times import DAY, Instant, floor_day, format_day
from cruxd.state.records.world import Article


class UnstoredMeter:
    """Holds the last exchange, and the cost of all, which is None if any is unknown."""

    exchange = Exchange(request="")
    dollars: float | None = 0.0

    async def reserve(self, template: Template, dollars: float | None) -> int:
        return 0

    async def settle(self, call_id: int, exchange: Exchange) -> None:
        self.exchange = exchange
        spent, cost = self.dollars, exchange.dollars
        self.dollars = None if spent is None or cost is None else spent + cost


def sample_window(now: Instant, days: int) -> tuple[Window, list[Article]]:
    """A window that opens now, and its brief."""
    end = floor_day(now) + days * DAY
    planned_end, vote = end + 150 * DAY, format_day((now + end) // 2)
    window = Window(
        market_id="sample",
        start=now,
        end=end,
        planned_end=planned_end,
        question=f"Will Norland hold an early election by {format_day(planned_end)}?",
        description="A made-up market. It resolves Yes if Norland votes for a new parliament.",
    )
    stories = (
        ("Norland's coalition splits over the budget", f"Parliament votes on it on {vote}."),
        ("Greens threaten to leave Norland's government", "Without them it is two seats short."),
        ("Norland's prime minister rules out an election", "She expects the budget to pass."),
    )
    brief = [
        Article(
            url=f"https://news.example/norland/{age}",
            source="news.example",
            title=title,
            summary=summary,
            seen_at=now - age * DAY,
        )
        for age, (title, summary) in enumerate(stories, start=1)
    ]
    return window, brief
