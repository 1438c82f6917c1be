"""What a crux's verdict had to go on: quotations, named pages, searches and holes in the news."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from cruxd.agents import named_pages
from cruxd.state import articles, gaps, pages, scores, site_details, verdicts
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.verdicts import StoredVerdict
from cruxd.streams.news.identity import is_web_address
from cruxd.web import public_fields
from cruxd.web.page import Data, dated, moment, pick


def of_crux(db: Database, crux: StoredCrux) -> Data:
    return {
        "verdicts": [_verdict(db, each) for each in verdicts.history(db, crux.id)],
        "feeds_only": scores.is_feeds_only(db, crux.id),
        "pages": list(_pages(db, crux)),
        "gaps": list(_gaps(db, crux)),
    }


def _verdict(db: Database, stored: StoredVerdict) -> Data:
    verdict = stored.verdict
    cited = {a.id: a for a in articles.get(db, (c.article_id for c in verdict.citations))}
    return {
        **dated(pick(stored, "stage", "author", "made_at")),
        **dated(pick(verdict, "resolution", "resolved_at", "rule", "basis", "reason")),
        "evidence": [
            {
                "quote": citation.quote,
                "origin": cited[citation.article_id].origin,
                **public_fields.article(cited[citation.article_id]),
            }
            for citation in verdict.citations
        ],
    }


def _pages(db: Database, crux: StoredCrux) -> Iterator[Data]:
    """Those that it names and that cruxd has tried to read. The error itself is never served."""
    for url in named_pages.addresses(crux.anonymous()) if crux.deadline else ():
        if (state := pages.state(db, url)).tried_at:
            yield {
                "url": public_fields.web_link(url),
                "read_at": moment(state.read_at),
                "versions": site_details.page_versions(db, state.target),
                "failing": bool(state.error),
            }


def _gaps(db: Database, crux: StoredCrux) -> Iterator[Data]:
    for gap in gaps.of_crux(db, crux.id):
        yield {
            "since": moment(gap.since),
            "until": moment(gap.until),
            # A feed that has no name goes by its address, of which only the host is public.
            "sources": [urlsplit(s).hostname if is_web_address(s) else s for s in gap.sources],
            "searched": not gaps.unsearched(db, crux.id, [(gap.since, gap.until)]),
        }
