"""Records as the site gives them out, without what could be a key or a local path."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from cruxd.state.records.world import Article
from cruxd.streams.news.identity import is_web_address
from cruxd.web.page import Data, dated, pick

# A subscriber's feed may put its key in the link to every article.
_SECRET_PARAMETER = re.compile(
    r"sig=|[^=]*(key(?!word)|token|secret|passw|auth(?!or)|signature|session|credential)", re.I
)
_LOCAL_PATH = re.compile(r"[/~.]|[^/]*/[^/]*/|.*\\|.*\.gguf$")


def crux(row: Mapping[str, Any]) -> Data:
    return dated(row) | {"flags": row["flags"].split(",") if row["flags"] else []}


def provisional(row: Mapping[str, Any], model_id: int) -> Data:
    return {name: value for name, value in row.items() if name != "board"} | {"model_id": model_id}


def article(stored: Article) -> Data:
    fields = pick(stored, "title", "source", "url", "published_at", "seen_at")
    return dated(fields) | {"url": web_link(stored.url)}


def web_link(url: str) -> str | None:
    """Return the address if it is http or https, and otherwise None."""
    if not is_web_address(url):
        return None
    parts = urlsplit(url)
    query = "&".join(pair for pair in parts.query.split("&") if not _SECRET_PARAMETER.match(pair))
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, query, ""))


def model_label(model: str) -> str:
    """Name a model without its path, since a local server often names models by their files."""
    return re.split(r"[/\\]", model.rstrip("/\\"))[-1] if _LOCAL_PATH.match(model) else model
