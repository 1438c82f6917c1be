"""Asks a cheap model which of a search's finds are on a market's subject."""

from collections.abc import Sequence

from msgspec import Struct

from cruxd.agents import terms
from cruxd.agents.llm.chat import Model, Reply
from cruxd.agents.replies import FailedCheck, ask, read_object
from cruxd.agents.templates import article_fields, builtin, fill, quoted, quoted_lines
from cruxd.state.records.world import Article

CANDIDATES = 40


class _OnSubject(Struct):
    on_subject: list[int]


async def screen_brief(
    model: Model, question: str, description: str, found: Sequence[Article]
) -> list[Article]:
    """The most relevant first. Words and vectors cannot tell a subject from its neighbours."""
    numbered, template = dict(enumerate(found, 1)), builtin("brief")
    rows = ({"number": n, "title": article_fields(each)["title"]} for n, each in numbered.items())
    asked = {"question": question, "yes_if": terms.condition(description)}
    instructions, message = fill(template, question=quoted(asked), articles=quoted_lines(rows))

    def read(reply: Reply) -> list[Article]:
        numbers = read_object(reply, "on_subject", _OnSubject).on_subject
        if not set(numbers) <= numbered.keys():
            raise FailedCheck(f"the headlines are numbered from 1 to {len(numbered)}")
        return [numbered[number] for number in dict.fromkeys(numbers)]

    return await ask(model.chat(template, instructions), message, read)


def topped_up(picked: Sequence[Article], found: Sequence[Article], needed: int) -> list[Article]:
    """Oldest first, with enough of the search's own choice that screening costs no window."""
    spare = [article for article in reversed(found) if article not in picked]
    return sorted([*picked, *spare[: max(0, needed - len(picked))]], key=lambda each: each.id)
