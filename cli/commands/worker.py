"""`cruxd worker`: makes model calls for a daemon on another machine."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import click
import structlog

from cruxd.agents.llm.client import Client
from cruxd.cli.options import config_option, name_option
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.secrets import find_secret, require_secret
from cruxd.daemon.config.settings import Config
from cruxd.state.records.errors import OutsideError, UserError

log = structlog.get_logger()

_DELIVERY_SECONDS = 30


@click.command()
@config_option
@name_option
@click.option(
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="Serve this model, and not every remote one whose key is here. It may be repeated.",
)
def worker(config: Path | None, name: str, models: tuple[str, ...]) -> None:
    """Make model calls for a daemon, through NATS.

    SIGTERM or Ctrl-C stops it once its calls have ended, and a second stops it at once.
    """
    asyncio.run(_work(load_config(find_config(config)), name, models))


def _clients(config: Config, named: Sequence[str]) -> list[Client]:
    remote = {model.name: model for model in config.models if model.remote}
    if not remote:
        raise UserError("no model is remote; set remote = true in its entry under [[models]]")
    if unknown := [name for name in named if name not in remote]:
        raise UserError(f"there is no remote model {unknown[0]}; choose from {', '.join(remote)}")
    clients, lacking = [], []
    for model in (remote[name] for name in dict.fromkeys(named or remote)):
        key = find_secret(model.key_name) if model.key_name else None
        if key or not (model.key_required or model.api_key_env):
            clients.append(Client(model, key))
        elif named:
            require_secret(model.key_name or "", f"the model {model.name}")
        else:
            lacking.append(model.key_name or "")
    if not clients:
        raise UserError(f"no remote model's key is here; set {' or '.join(dict.fromkeys(lacking))}")
    return clients


async def _work(config: Config, name: str, models: Sequence[str]) -> None:
    from cruxd.daemon.cluster.process import link_for, run_until_stopped
    from cruxd.daemon.cluster.worker import Worker  # slow to import, and --help is not

    link, clients = link_for(config, name), _clients(config, models)
    for client in clients:
        try:
            await client.warm_up()
        except OutsideError as error:
            raise UserError(str(error)) from None
    log.info("worker_started", worker=name, models=[client.settings.name for client in clients])
    working = Worker(name, link, clients)
    longest_call = max(client.settings.timeout for client in clients)
    await run_until_stopped(working.run, working.finish, longest_call + _DELIVERY_SECONDS)
