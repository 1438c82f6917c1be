"""One small task for each role but the generator's, about the made-up window."""

from msgspec import Struct

from cruxd.agents import forecaster, inferability
from cruxd.agents.llm.chat import Model
from cruxd.agents.resolver import Found, resolve
from cruxd.agents.screener import Headline, screen
from cruxd.agents.verifier import VerifierCase, verify
from cruxd.state.records.benchmark import Citation, Crux, Verdict, Window
from cruxd.state.records.times import DAY, HOUR, Instant, format_time
from cruxd.state.records.world import Article

_MOST_SEARCHES = 3
_HEADLINE = "Norland's parliament approves the budget"


class _OneReport(Struct, frozen=True):
    """The resolver's sources, in which every search finds the same article."""

    report: Article

    async def __call__(self, query: str, since: Instant, until: Instant) -> Found:
        return Found([self.report])

    async def coverage(self, crux: Crux) -> list[Article]:
        return [self.report]


class RoleTrials:
    """Each trial says what the model made of its task, and raises if the reply is unusable."""

    def __init__(self, model: Model, window: Window, brief: list[Article]) -> None:
        now, start = window.start, window.start - 5 * DAY
        self._model = model
        self._now = now
        self._brief = brief
        self._question = forecaster.Question(
            text=window.question,
            description=window.description,
            planned_end=window.planned_end,
            today=now,
        )
        self._crux = Crux(
            id=1,
            question="Will Norland's parliament approve the budget?",
            criteria="Yes if it votes for the budget before the deadline.",
            start=start,
            sealed_at=start,
            deadline=window.end,
        )
        self._report = Article(
            id=1,
            url="https://news.example/norland/budget",
            source="news.example",
            title=_HEADLINE,
            summary="The budget passed by two votes today.",
            seen_at=now - HOUR,
        )

    async def resolver(self) -> str:
        verdict = await resolve(
            self._model,
            self._crux,
            _OneReport(self._report),
            now=self._now,
            closing=False,
            max_searches=_MOST_SEARCHES,
        )
        return f"ruled {_ruling(verdict)} on a crux that the news settles as Yes"

    async def screener(self) -> str:
        shown = [Headline(each, {self._crux.id: ""}) for each in (*self._brief, self._report)]
        picked = (await screen(self._model, [self._crux], shown)).get(self._crux.id, [])
        found = "with" if self._report in picked else "without"
        return f"picked {len(picked)} of {len(self._brief) + 1} headlines, {found} the deciding one"

    async def verifier(self) -> str:
        verdict = Verdict(
            resolution="Yes",
            resolved_at=self._report.seen_at,
            rule="yes_event",
            precision="date_only",
            citations=(Citation(self._report.id, _HEADLINE),),
        )
        case = VerifierCase(self._crux, verdict, [self._report])
        verified = await verify(self._model, self._question.text, [case])
        return f"verified a verdict as {_ruling(verified[self._crux.id])}"

    async def forecaster(self) -> str:
        reply = await forecaster.forecast(self._model, self._question, self._brief)
        probability = inferability.usable(forecaster.read_probabilities(reply))
        return f"gave the market a probability of {probability:g}"

    async def assessor(self) -> str:
        rating = await inferability.rate(self._model, self._question, self._report)
        return f"rated an article's relevance {rating} of {inferability.GIVES_THE_ANSWER}"


def _ruling(verdict: Verdict | None) -> str:
    if verdict is None or verdict.resolved_at is None:
        return "nothing yet"
    return f"{verdict.resolution} at {format_time(verdict.resolved_at)}"
