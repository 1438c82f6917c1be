"""Cuts an article into the passages that routing matches, where its headline may say nothing."""

import re

from cruxd.state.records.world import Article

EXCERPT_CHARACTERS = 300

_MOST_EXCERPTS = 400
_BREAK = re.compile(r"\n|(?<=[a-z0-9)]{3}[.!?])\s")
_PIECE = re.compile(rf"\S.{{0,{EXCERPT_CHARACTERS - 1}}}(?!\S)|\S{{{EXCERPT_CHARACTERS}}}")


def needs_excerpts(article: Article) -> bool:
    """A search result often has a bare title, and a page or a rewritten story keeps its old one."""
    return article.origin != "feed" or article.revises is not None


def excerpts(article: Article, earlier: Article | None) -> list[str]:
    """What the article says that its earlier version did not, or all of it if nothing is new."""
    sentences = _sentences(article)
    known = set(_sentences(earlier) if earlier else ())
    packed: list[str] = []
    for sentence in [each for each in sentences if each not in known] or sentences:
        if packed and len(packed[-1]) + len(sentence) < EXCERPT_CHARACTERS:
            packed[-1] += f" {sentence}"
        else:
            packed.append(sentence)
    return packed[:_MOST_EXCERPTS]


def _sentences(article: Article) -> list[str]:
    """Each line of a table counts as one, and a long one as several."""
    lines = _BREAK.split(f"{article.summary}\n{article.text}")
    return list(dict.fromkeys(p for line in lines for p in _PIECE.findall(" ".join(line.split()))))
