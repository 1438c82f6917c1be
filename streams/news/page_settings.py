"""How pages are read and watched, and whose word is enough."""

import re
from ipaddress import ip_network
from typing import Annotated

from cruxd.state.records.settings import SettingsTable, about

_HOST = re.compile(r"\.?(?:[a-z0-9_-]+\.)*[a-z][a-z0-9-]*", re.IGNORECASE)


class PageSettings(SettingsTable, frozen=True, kw_only=True):
    max_reads: Annotated[int, about("The most pages that the resolver reads in a run.", 1, 20)] = 5
    watched_per_crux: Annotated[
        int, about("How many of the pages that a crux names are watched.", 0, 10)
    ] = 3
    poll_minutes: Annotated[int, about("The time between readings of a watched page.", 5, 1440)] = (
        60
    )
    spacing_seconds: Annotated[
        float, about("The least time between two requests to one host.", 0, 30)
    ] = 2.0
    timeout_seconds: Annotated[
        float, about("How long one request, or finding a page's text, may take.", 0.1, 120)
    ] = 30.0
    trust_official: Annotated[
        bool, about("Trust the hosts of governments, central banks and statistics offices.")
    ] = True
    trusted_hosts: Annotated[
        tuple[str, ...],
        about(
            "Further hosts, with those below them, whose pages may settle a crux that names them."
        ),
    ] = ()
    private_hosts: Annotated[
        tuple[str, ...],
        about("Private names, addresses or networks that may be read. Any crux can name them."),
    ] = ()

    def __post_init__(self) -> None:
        for setting in ("trusted_hosts", "private_hosts"):
            for host in getattr(self, setting):
                try:
                    _ = _HOST.fullmatch(host) or ip_network(host)
                except ValueError:
                    raise ValueError(
                        f"{setting} holds {host!r}, which is not a host; write it as example.org "
                        "or 10.0.0.7, with no scheme, port, path or wildcard"
                    ) from None
