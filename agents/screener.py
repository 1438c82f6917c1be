"""Asks a cheap model which articles are worth a full run of the resolver, and for which cruxes."""

from collections.abc import Sequence
from typing import TypeAlias

from msgspec import Struct

from cruxd.agents import terms
from cruxd.agents.excerpts import EXCERPT_CHARACTERS
from cruxd.agents.llm.chat import Model, Reply
from cruxd.agents.replies import FailedCheck, ask, read_object
from cruxd.agents.templates import article_fields, builtin, fill, quoted, quoted_lines
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.world import Article

Picks: TypeAlias = dict[int, list[Article]]  # by crux id

# However much its author wrote, a crux takes no more of a shared prompt than this.
_QUESTION_CHARACTERS = 400
_CONDITION_CHARACTERS = 240


class Headline(Struct, frozen=True):
    article: Article
    # The ids of the cruxes that it is a lead for, each with the passage that matched, if any.
    excerpts: dict[int, str]


class _Answer(Struct):
    may_settle: dict[str, list[int]] | list[int] = []


async def screen(model: Model, cruxes: Sequence[Crux], headlines: Sequence[Headline]) -> Picks:
    """For each crux, the articles that may settle it, as Yes or as an irreversible No."""
    if not headlines:
        return {}
    # Named in the order of their wording, since ids follow the order of the models.
    ordered = sorted(cruxes, key=lambda crux: (crux.question, crux.criteria, crux.deadline))
    named = {f"Q{number}": crux for number, crux in enumerate(ordered, 1)}
    numbered = dict(enumerate(headlines, 1))
    with_leads = {crux_id for headline in headlines for crux_id in headline.excerpts}
    template = builtin("screener")
    instructions, message = fill(
        template,
        cruxes="\n".join(_crux_line(name, c, c.id in with_leads) for name, c in named.items()),
        articles=quoted_lines(_headline_fields(*entry) for entry in numbered.items()),
    )
    chat = model.chat(template, instructions)
    return await ask(chat, message, lambda reply: _read(reply, named, numbered))


def _crux_line(name: str, crux: Crux, has_lead: bool) -> str:
    """Sources, dates and exceptions are the resolver's business, so the criteria are cut short."""
    fields = {"id": name, "question": crux.question[:_QUESTION_CHARACTERS]}
    if has_lead and (condition := terms.condition(crux.criteria)):
        fields["yes_if"] = condition[:_CONDITION_CHARACTERS]
    return f"Crux: {quoted(fields)}"


def _headline_fields(number: int, headline: Headline) -> dict[str, object]:
    article = headline.article
    fields: dict[str, object] = {"number": number, "title": article_fields(article)["title"]}
    opening = (article.summary or article.text)[:EXCERPT_CHARACTERS]
    passages = sorted({excerpt or opening for excerpt in headline.excerpts.values()})
    if summary := " \u2026 ".join(each for each in passages if each not in article.title):
        fields["summary"] = summary
    return fields


def _read(reply: Reply, cruxes: dict[str, Crux], headlines: dict[int, Headline]) -> Picks:
    answer = read_object(reply, "may_settle", _Answer).may_settle
    if isinstance(answer, list):  # naming no crux, it means those that the article was routed to
        answer = {
            name: [n for n in answer if n not in headlines or crux.id in headlines[n].excerpts]
            for name, crux in cruxes.items()
        }
    picks = {}
    for name, numbers in answer.items():
        if name.upper() not in cruxes:
            raise FailedCheck(f"the cruxes are named from Q1 to Q{len(cruxes)}")
        if not set(numbers) <= headlines.keys():
            raise FailedCheck(f"the articles are numbered from 1 to {len(headlines)}")
        if numbers:
            picks[cruxes[name.upper()].id] = [headlines[n].article for n in sorted(set(numbers))]
    return picks
