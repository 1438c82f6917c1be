"""One question, from its searches to its level (PROPHET 3.1 to 3.4), and its forecasts (4.1).

A restart runs it again from the top, on cached replies. What could come out differently a second
time, the searches and the clusters, is pinned in its draft.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import TypeGuard, TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cruxd.agents import inferability as agent
from cruxd.agents import terms
from cruxd.agents.forecaster import Question, forecast, read_probabilities
from cruxd.agents.inferability import GIVES_THE_ANSWER, GROUP_SIZE, IRRELEVANT, ReportedEvent
from cruxd.agents.llm.chat import Model
from cruxd.daemon.config.inferability import Method
from cruxd.daemon.context import Context
from cruxd.daemon.inferability.cached_calls import CachedCalls, together
from cruxd.scoring import causal
from cruxd.scoring.clusters import cluster
from cruxd.state import inferability, meta
from cruxd.state.database import Database, to_json
from cruxd.state.inferability import Assessment, AssessmentResult, Estimates, Failure, KeptArticle
from cruxd.state.records.times import DAY, Instant
from cruxd.state.records.world import Article

T = TypeVar("T")

# An archive that holds nothing of the last week says nothing about what the news held.
_LAST_STRETCH = 7 * DAY
_BY_WORDS = "words"


class _Draft(Struct):
    news_from: Instant
    found: list[Article]
    clusters: dict[str, tuple[str, list[list[int]]]] = {}  # by the statements, as JSON


def has_news(db: Database, cutoff: Instant) -> bool:
    since = cutoff - _LAST_STRETCH
    return _whole_from(db) <= since and inferability.first_seen(db, since, cutoff) is not None


def _whole_from(db: Database) -> Instant:
    return meta.get(db, "pruned_before") or 0


class Assessor:
    def __init__(self, ctx: Context, assessment: Assessment) -> None:
        subject = assessment.subject
        self._ctx = ctx
        self._assessment = assessment
        self._method = msgspec.json.decode(assessment.method, type=Method)
        self._asker = CachedCalls(ctx, self._method)
        self._question = Question(
            text=subject.question,
            description=subject.description,
            planned_end=subject.planned_end,
            today=assessment.cutoff,
        )

    async def run(self) -> AssessmentResult:
        db, asker = self._ctx.db, self._asker
        saved = inferability.draft(db, self._assessment.id)
        if saved is None and not has_news(db, self._assessment.cutoff):
            return AssessmentResult(status="no_news")
        queries = await asker.read("queries", None, partial(agent.queries, question=self._question))
        draft = msgspec.json.decode(saved, type=_Draft) if saved else await self._search(queries)
        ratings = await together(map(self._rate, draft.found))
        kept = self._most_relevant(draft.found, ratings)
        await together(map(self._summarise, kept))
        for position, evidence in enumerate(kept):
            await self._weigh(evidence, kept[:position], draft)
        cils = [each.cil for each in kept if each.cil is not None]
        complete = queries is not None and None not in ratings and len(cils) == len(kept)
        forecasts = await self._forecasts(kept)
        return AssessmentResult(
            status=causal.level(cils, self._method.threshold, complete=complete) or "undetermined",
            news_from=draft.news_from,
            found=len(draft.found),
            irrelevant=ratings.count(IRRELEVANT),
            gave_answer=ratings.count(GIVES_THE_ANSWER),
            evidence=kept,
            forecasts=forecasts,
            failures=sorted(asker.failures, key=to_json),
        )

    async def _search(self, queries: list[str] | None) -> _Draft:
        """Each query gives its best in turn, so that no kind of query crowds out another."""
        db, cutoff, most = self._ctx.db, self._assessment.cutoff, self._method.candidates
        since = max(cutoff - self._method.news_days * DAY, _whole_from(db))
        rankings = [
            await self._ctx.archive.known_by(query, since, cutoff - 1, most)
            for query in dict.fromkeys([self._question.text, *(queries or ())])
        ]
        distinct: dict[str, Article] = {}
        for article in filter(None, chain.from_iterable(zip_longest(*rankings))):
            distinct.setdefault(terms.wording(article.title), article)
        found = []
        for article in list(distinct.values())[:most]:
            text = inferability.text_fetched_before(db, article.id, cutoff)
            found.append(replace(article, text=text[: agent.TEXT_CHARACTERS]))
        draft = _Draft(inferability.first_seen(db, since, cutoff) or since, found)
        inferability.save_draft(db, self._assessment.id, draft)
        return draft

    async def _rate(self, article: Article) -> int | None:
        work = partial(agent.rate, question=self._question, article=article)
        return await self._asker.read("rating", article.url, work)

    def _most_relevant(self, found: list[Article], ratings: list[int | None]) -> list[KeptArticle]:
        """Earliest first. An article that could not be rated may give the answer, so it goes."""
        rated = [
            KeptArticle(article=article, relevance=rating)
            for article, rating in zip(found, ratings, strict=True)
            if rating not in (IRRELEVANT, GIVES_THE_ANSWER) and rating is not None
        ]
        best = sorted(rated, key=lambda each: -each.relevance)[: self._method.articles]
        return sorted(best, key=lambda each: (each.article.seen_at, each.article.id))

    async def _summarise(self, evidence: KeptArticle) -> None:
        article = evidence.article
        summary = None
        if article.text:
            work = partial(agent.summarise, article=article)
            summary = await self._asker.read("summary", article.url, work)
        evidence.event = summary or agent.as_it_stands(article)

    async def _weigh(self, evidence: KeptArticle, before: list[KeptArticle], draft: _Draft) -> None:
        event, url = _event(evidence), evidence.article.url
        since = event.at - self._method.dependency_days * DAY
        near = [_event(each) for each in before if each.article.seen_at >= since]
        evidence.earlier = await self._compose(evidence, near, draft)
        if evidence.earlier is None:
            return
        evidence.estimates = found = await self._estimate(url, event, evidence.earlier, since)
        if found:
            yes = self._assessment.subject.outcome == "Yes"
            evidence.cil = causal.cil(
                found.yes_if_happened, found.yes_if_not, found.joints, resolved_yes=yes
            )

    async def _compose(
        self, evidence: KeptArticle, near: list[ReportedEvent], draft: _Draft
    ) -> list[str] | None:
        """News Events Composition: the few events that stand for an article's recent past."""
        read, event, url = self._asker.read, _event(evidence), evidence.article.url
        groups = (near[first : first + GROUP_SIZE] for first in range(0, len(near), GROUP_SIZE))
        extracts = await together(
            read("extract", url, partial(agent.extract, event=event, group=group))
            for group in groups
        )
        if not _all_usable(extracts):
            return None
        statements = list(dict.fromkeys(chain.from_iterable(extracts)))
        if len(statements) < 2:
            return statements
        if (key := to_json(statements)) not in draft.clusters:
            draft.clusters[key] = await self._cluster(statements)
            inferability.save_draft(self._ctx.db, self._assessment.id, draft)
        evidence.clustered_by, clusters = draft.clusters[key]
        merged = await together(self._merge(url, [statements[i] for i in c]) for c in clusters)
        return list(dict.fromkeys(merged)) if _all_usable(merged) else None

    async def _cluster(self, statements: list[str]) -> tuple[str, list[list[int]]]:
        embedder, most = self._ctx.embedder, self._method.clusters
        if (vectors := await embedder.embed(statements)) is not None:
            return embedder.model, cluster(vectors, most)
        stems = [terms.stems(statement) for statement in statements]
        vocabulary = sorted(set().union(*stems))
        return _BY_WORDS, cluster(np.array([[s in own for s in vocabulary] for own in stems]), most)

    async def _merge(self, url: str, statements: list[str]) -> str | None:
        if len(statements) == 1:
            return statements[0]
        return await self._asker.read("merge", url, partial(agent.merge, statements=statements))

    async def _estimate(
        self, url: str, event: ReportedEvent, earlier: list[str], since: Instant
    ) -> Estimates | None:
        """Equation 6 needs every one of its terms, so it stops at the first kind that lacks one."""
        scenarios, ask = causal.scenarios(len(earlier)), self._asker.estimate
        joint = partial(agent.joint, earlier=earlier, since=since, until=event.at)
        given = partial(agent.conditional, question=self._question, earlier=earlier, event=event)
        joints: list[float | None] = [1.0]
        if earlier:
            joints = await together(
                ask("joint", url, partial(joint, scenario=s)) for s in scenarios
            )
        if not _all_usable(joints):
            return None
        if not any(joints):
            self._asker.failures.append(Failure("joint", url, "every scenario has probability 0"))
            return None
        yes = await together(
            ask("conditional", url, partial(given, scenario=scenario, happened=happened))
            for happened in (True, False)
            for scenario in scenarios
        )
        if not _all_usable(yes):
            return None
        return Estimates(list(joints), list(yes[: len(scenarios)]), list(yes[len(scenarios) :]))

    async def _forecasts(self, kept: list[KeptArticle]) -> list[tuple[float | None, float | None]]:
        scored = [each for each in kept if each.cil is not None]
        top = sorted(scored, key=lambda each: -(each.cil or 0))[: self._method.top_articles]
        # In the order seen, since the order of their CIL would tell of the outcome.
        shown = [each.article for each in scored if each in top]

        async def ask(articles: list[Article], model: Model) -> float:
            return agent.usable(read_probabilities(await forecast(model, self._question, articles)))

        answers = await together(
            self._asker.once(number, "forecast", None, partial(ask, articles))
            for number in range(self._method.forecasts if shown else 0)
            for articles in (shown, [])
        )
        return list(zip(answers[::2], answers[1::2], strict=True))


def _event(evidence: KeptArticle) -> ReportedEvent:
    assert evidence.event is not None
    return ReportedEvent(evidence.event, evidence.article.seen_at)


def _all_usable(answers: Sequence[T | None]) -> TypeGuard[Sequence[T]]:
    return None not in answers
