"""Reads back what a judge was sent. Articles and verdicts come as one JSON object a line."""

import json
from typing import Any, TypeAlias

Shown: TypeAlias = dict[str, Any]


def shown_in(*texts: str) -> list[Shown]:
    lines = (line for text in texts for line in text.split("\n"))
    return [json.loads(line) for line in lines if line.startswith('{"')]


def count_headlines(*texts: str) -> int:
    """The verifier gets its articles inside each verdict."""
    return sum(len(row.get("articles", [row])) for row in shown_in(*texts))
