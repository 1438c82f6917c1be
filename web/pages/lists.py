"""Windows and cruxes, searched and paged."""

from typing import get_args

from cruxd.state import site_queries
from cruxd.state.records.benchmark import CruxStatus, WindowStatus
from cruxd.web import public_fields
from cruxd.web.listing import Listing
from cruxd.web.page import Data, PageError, PageRequest, SitePage, dated

_WINDOWS = Listing(
    site_queries.find_windows,
    get_args(WindowStatus),
    {
        "newest": "Newest",
        "next": "Ending next",
        "best": "Highest oracle (final)",
        "worst": "Lowest oracle (final)",
        "id": "Oldest",
    },
)
_CRUXES = Listing(
    site_queries.find_cruxes,
    (*get_args(CruxStatus), "void"),
    {
        "newest": "Newest",
        "next": "Resolving next",
        "best": "Highest score (final)",
        "worst": "Lowest score (final)",
        "verdict": "Latest verdict",
        "id": "Oldest",
    },
)


def _windows(request: PageRequest) -> Data:
    paging, rows = _WINDOWS.load(request)
    return paging | {"windows": [dated(row) for row in rows]}


def _cruxes(request: PageRequest) -> Data:
    names = site_queries.model_ids(request.db)
    if (model := request.address.query.get("model")) and model not in names:
        raise PageError(404, f"There is no model named {model[:80]!r}.")
    paging, rows = _CRUXES.load(request)
    authors = site_queries.crux_authors(request.db)
    return paging | {"cruxes": [public_fields.crux(row) for row in rows], "_models": authors}


WINDOWS = SitePage(
    "windows",
    "windows.html",
    _windows,
    "Windows",
    api="windows",
    parameters=("q", "status", "order", "after", "page"),
    addresses=_WINDOWS.addresses,
)
CRUXES = SitePage(
    "cruxes",
    "cruxes.html",
    _cruxes,
    "Cruxes",
    api="cruxes",
    parameters=("q", "status", "model", "board", "order", "after", "page"),
    addresses=_CRUXES.addresses,
)
