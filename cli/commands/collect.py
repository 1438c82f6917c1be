"""`cruxd collect`: follows markets and feeds for a daemon on another machine."""

import asyncio
import re
from pathlib import Path

import click
import structlog

from cruxd.cli.options import config_option, name_option
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import Config
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import UserError

log = structlog.get_logger()

_STOP_SECONDS = 8


def _share(_: click.Context, __: click.Parameter, text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})(?:/|-of-)([0-9]{1,4})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= 1000:
        raise click.BadParameter("write it as 2/3 or 2-of-3, for the second of up to 1000 shares.")
    return int(found[1]), int(found[2])


@click.command()
@config_option
@name_option
@click.option(
    "--share",
    default="1/1",
    metavar="N/OF",
    callback=_share,
    help="Follow only this part of the markets and feeds, as in 2/3.",
)
def collect(config: Path | None, name: str, share: tuple[int, int]) -> None:
    """Follow markets and feeds for a daemon, through NATS.

    Several collectors may follow the same share, and nothing is counted twice.
    """
    asyncio.run(_collect(load_config(find_config(config)), name, share))


async def _collect(config: Config, name: str, share: tuple[int, int]) -> None:
    from cruxd.daemon.cluster.collector import Collector  # slow to import, and --help is not
    from cruxd.daemon.cluster.messages import Share
    from cruxd.daemon.cluster.process import link_for, run_until_stopped
    from cruxd.streams.http import Http

    link = link_for(config, name)
    if not link.settings.collectors:
        raise UserError("the daemon uses no collectors; set collectors = true under [nats]")
    async with Http(system_time, contact=config.news.contact) as http:
        collector = Collector(name, Share(*share), config, link, http, system_time)
        log.info("collector_started", collector=name, share=str(Share(*share)))
        await run_until_stopped(collector.run, collector.finish, _STOP_SECONDS)
