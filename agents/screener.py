"""Asks a cheap model which of a batch of articles are worth a full run of the resolver."""

from collections.abc import Sequence

from msgspec import Struct

from cruxd.agents.llm.chat import Model, Reply
from cruxd.agents.replies import FailedCheck, ask, read_object
from cruxd.agents.templates import article_fields, builtin, crux_fields, fill, quoted, quoted_lines
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.world import Article

_SUMMARY_CHARACTERS = 300


class _Picks(Struct):
    may_settle: list[int] = []


async def screen(model: Model, crux: Crux, articles: Sequence[Article]) -> list[Article]:
    """Those of `articles` that may settle the crux, as Yes or as an irreversible No."""
    if not articles:
        return []
    numbered = dict(enumerate(articles, 1))

    def read(reply: Reply) -> list[Article]:
        picks = set(read_object(reply, "may_settle", _Picks).may_settle)
        if not picks <= numbered.keys():
            raise FailedCheck(f"the articles are numbered from 1 to {len(numbered)}")
        return [numbered[number] for number in sorted(picks)]

    template = builtin("screener")
    instructions, message = fill(
        template,
        crux=quoted(crux_fields(crux)),
        articles=quoted_lines(_headline(*entry) for entry in numbered.items()),
    )
    return await ask(model.chat(template, instructions), message, read)


def _headline(number: int, article: Article) -> dict[str, object]:
    fields = article_fields(article)
    line: dict[str, object] = {"number": number, "title": fields["title"]}
    if article.summary:
        line["summary"] = article.summary[:_SUMMARY_CHARACTERS]
    return line
