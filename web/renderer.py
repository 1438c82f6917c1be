"""Makes documents from pages: the same ones whether they are served or published."""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlencode

import jinja2
import msgspec

from cruxd.results.caveats import caveats
from cruxd.results.output.terminal import MODE_LABELS
from cruxd.results.output.wording import PAPER_RANGE
from cruxd.state import backtests, freshness, ledger, meta
from cruxd.state.database import Database
from cruxd.state.records.times import MINUTE
from cruxd.web import filters
from cruxd.web.changes import Changes
from cruxd.web.page import Address, Cache, Data, PageError, PageRequest, SitePage, moment
from cruxd.web.pages import PAGES
from cruxd.web.summaries import Summaries

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'"
)

_HERE = Path(__file__).parent
_HTML, _JSON = "text/html; charset=utf-8", "application/json"
_ASSET_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    "": "text/plain; charset=utf-8",
}
_DOCUMENTS_KEPT = 128
_SILENT_AFTER = 2 * MINUTE


@dataclass(frozen=True)
class Document:
    body: bytes
    content_type: str

    @cached_property
    def tag(self) -> str:
        return hashlib.sha256(self.body).hexdigest()[:20]


def assets() -> dict[str, Document]:
    return {
        file.relative_to(_HERE).as_posix(): Document(file.read_bytes(), _ASSET_TYPES[file.suffix])
        for file in (_HERE / "static").rglob("*")
        if file.is_file() and file.suffix in _ASSET_TYPES
    }


def file_name(path: str, address: Address, suffix: str) -> str:
    """Where a page is published. The pages of a list lie side by side, and share their links."""
    part = "all" if address.whole else address.query.get("page", "1")
    return f"{path.format(id=address.id) or 'index'}{'' if part == '1' else f'-{part}'}{suffix}"


@dataclass(frozen=True)
class Links:
    """Relative, so that the site works under any path."""

    root: str
    published: bool

    def __call__(self, path: str, **query: object) -> str:
        given = {name: str(value) for name, value in query.items() if value}
        if given.get("page") == "1":
            del given["page"]
        if self.published:
            suffix = ".json" if path.startswith("api/") else ".html"
            path = file_name(path, Address(query={"page": given.pop("page", "1")}), suffix)
        return (self.root + path or "./") + (f"?{urlencode(given)}" if given else "")


class Renderer:
    """Makes and caches the pages."""

    def __init__(self, *, published: bool = False) -> None:
        self._published = published
        self._memo = Cache()
        self._summaries = Summaries()
        self._changes = Changes()
        self._prepared_at: object = None
        self._kept: OrderedDict[object, tuple[object, Document]] = OrderedDict()
        self._last: dict[tuple[str, int], Data] = {}
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_HERE / "templates"),
            autoescape=True,
            auto_reload=False,
            undefined=jinja2.StrictUndefined,
            finalize=filters.printable_value,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= filters.FILTERS
        self._templates.globals |= {
            "policy": POLICY,
            "published": published,
            "mode_labels": MODE_LABELS,
            "paper_settled": PAPER_RANGE,
            "menu": {page.section: page.path for page in PAGES if "{" not in page.path},
        }

    def prepare(self, db: Database) -> None:
        """Make what may not lag, ahead of the readers. A page still checks that it is current."""
        if (commits := freshness.commits(db)) == self._prepared_at:
            return
        if self._prepared_at is None:
            for name in self._templates.list_templates():
                self._templates.get_template(name)
        self._prepared_at = commits
        self.summarise(db, may_lag=False)

    def summarise(self, db: Database, *, may_lag: bool = True) -> None:
        for summary in dict.fromkeys(each for page in PAGES for each in page.summaries):
            if summary.may_lag == may_lag:
                self._summaries.refresh(db, summary)

    def cached(self, db: Database, page: SitePage, address: Address, as_json: bool) -> Document:
        """Return a page, made once for each change, or raise `Pending`. Only for one thread."""
        stamps = self._changes.stamps(db)
        refreshes = page.summaries and self._summaries.refreshes
        stamp = [stamps[topic] for topic in page.topics], stamps["clock"], refreshes
        key = page.path, address.id, frozenset(address.query.items()), as_json
        if key not in self._kept or self._kept[key][0] != stamp:
            data = self.load(db, page, address, wait=False)
            self._kept[key] = stamp, self.json(data) if as_json else self.html(page, address, data)
        self._kept.move_to_end(key)
        if len(self._kept) > _DOCUMENTS_KEPT:
            self._kept.popitem(last=False)
        return self._kept[key][1]

    def load(self, db: Database, page: SitePage, address: Address, *, wait: bool = True) -> Data:
        with db.transaction():
            now, clock, head = meta.now(db), meta.clock(db), ledger.head(db)
            summarised: Data = {}
            for summary in page.summaries:
                summarised |= self._summaries.get(db, summary, wait=wait)
            data = {
                "mode": meta.mode(db),
                "as_of": moment(clock or None),
                "ledger_head": head and head.hash,
                "caveats": self._memo.get(
                    "caveats", freshness.results(db), lambda: caveats(db, provisional=True)
                ),
                **summarised,
                **page.load(PageRequest(db, now, address, self._memo, summarised)),
                "_backtested": {b.model: moment(b.knowledge_cutoff) for b in backtests.every(db)},
                "_now": moment(now),
                "_silent": now - clock > _SILENT_AFTER,
                "_outdated": False,
            }
        if page.summaries and not address.query:
            self._last[page.path, address.id] = data
        return data

    def meanwhile(self, page: SitePage, address: Address) -> Document:
        """The page as it last was, whole so that its figures agree, and marked as outdated."""
        if not address.query and (data := self._last.get((page.path, address.id))):
            return self.html(page, address, data | {"_outdated": True})
        text = self._templates.get_template("pending.html").render(
            link=Links("../" * page.path.count("/"), self._published), here=None
        )
        return Document(text.encode(), _HTML)

    def json(self, data: Data) -> Document:
        """Encode a page's data, less the names with a leading underscore, which are private."""
        public = {name: value for name, value in data.items() if not name.startswith("_")}
        return Document(msgspec.json.encode(public), _JSON)

    def html(self, page: SitePage, address: Address, data: Data) -> Document:
        text = self._templates.get_template(page.template).render(
            {name.lstrip("_"): value for name, value in data.items()},
            link=Links("../" * page.path.count("/"), self._published),
            here=page,
            address=address,
        )
        return Document(text.encode(), _HTML)

    def refusal(self, refusal: PageError, path: str) -> Document:
        if path.startswith("/api/"):
            return self.json({"error": str(refusal)})
        text = self._templates.get_template("refusal.html").render(
            link=Links("../" * (path.count("/") - 1), self._published), refusal=refusal, here=None
        )
        return Document(text.encode(errors="replace"), _HTML)
