"""The pages that a crux names, and the hosts that its author could not control."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from yarl import URL

from cruxd.state.records.benchmark import Crux

# Not every country reserves gov or go for its government, so each is listed.
_OFFICIAL = """
    gov mil int europa.eu un.org imf.org worldbank.org oecd.org bis.org wto.org iaea.org opec.org
    gov.uk gov.au gov.br gov.cn gov.hk gov.il gov.in gov.it gov.pl gov.sg gov.tr gov.tw gov.ua
    gov.za govt.nz go.jp go.kr go.id gob.ar gob.es gob.mx gouv.fr gc.ca canada.ca admin.ch bund.de
    stlouisfed.org newyorkfed.org atlantafed.org clevelandfed.org bankofengland.co.uk boj.or.jp
    bankofcanada.ca bundesbank.de banque-france.fr snb.ch riksbank.se norges-bank.no rbi.org.in
    bok.or.kr banxico.org.mx cbr.ru destatis.de insee.fr istat.it ine.es cbs.nl scb.se ssb.no
"""
OFFICIAL_HOSTS = tuple(_OFFICIAL.split())

_ADDRESS = re.compile(
    r"https?://[^\s<>\"`\u201c\u201d\u2019]+"
    r"|(?<![\w@.-])(?:[\w-]+\.)+[a-z][\w-]+(?::\d+)?(?:/[^\s<>\"`\u201c\u201d\u2019]*)?",
    re.IGNORECASE,
)
# Without a scheme or a path, only these endings tell a host from a file's name or a lost space.
_HOST_ENDING = re.compile(r"\.(?:gov|mil|int|com|org|net|edu|info|(?!js|md|py)[a-z]{2})$")


@lru_cache(maxsize=4096)
def addresses(crux: Crux, *, likely: bool = True) -> tuple[str, ...]:
    """Those in its criteria and its question. If not `likely`, whatever could be one."""
    found = []
    for written in _ADDRESS.findall(f"{crux.criteria} {crux.question}".replace("](", " ")):
        written = written.rstrip(".,;:!?'*]")
        while written.count(")") > written.count("(") and written.endswith(")"):
            written = written[:-1].rstrip(".,;:!?'*]")
        if not likely or "/" in written or _HOST_ENDING.search(written):
            found.append(normal(written))
    return tuple(dict.fromkeys(filter(None, found)))


def normal(written: str) -> str:
    """One spelling for an address, as the HTTP client would send it, or "" if it is none."""
    with suppress(ValueError):
        url = URL(written if re.match(r"(?i)https?://", written) else f"https://{written}")
        if url.raw_host and len(written) <= 2048:
            return str(url.with_user(None).with_fragment(None)).removesuffix(
                "/" * (url.path == "/")
            )
    return ""


def host(url: str) -> str:
    with suppress(ValueError):
        return (URL(url).raw_host or "").lower().rstrip(".")
    return ""


def site(url: str) -> str:
    """The domain that one owner holds, roughly. It errs towards joining hosts."""
    labels = host(url).split(".")
    if labels[-1].isdigit():
        return host(url)
    under_country = len(labels) > 2 and len(labels[-1]) == 2
    shared = under_country and labels[-2] in ("ac", "co", "com", "net", "or", "org")
    return ".".join(labels[-3 if shared else -2 :])


def is_on(url: str, hosts: Iterable[str]) -> bool:
    """Whether it is on one of the hosts or below one, by whole labels."""
    return f".{host(url)}".endswith(tuple(f".{each.lower().strip('.')}" for each in hosts))
