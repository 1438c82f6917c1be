"""`cruxd worker` and `cruxd collect`, as an operator starts them."""

import asyncio
import subprocess
import sys

import pytest

from cruxd.daemon.app import live_daemon
from cruxd.daemon.services.roster import Roster
from cruxd.sandbox.world_player import settings_for
from cruxd.state import articles
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import UserError
from tests.support import tapes
from tests.support.cluster_runs import command
from tests.support.shell import closed_port, cruxd, write_config
from tests.support.waiting import until

KEYED = {"remote": True, "api_key_env": "KEY_THAT_IS_NOT_SET"}


@pytest.mark.parametrize(
    ("arguments", "model", "nats", "cure"),
    [
        (["worker"], {}, None, "add a [nats] table"),
        (["worker"], {"remote": True}, None, "is remote, but no broker"),
        (["worker"], {}, {}, "set remote = true"),
        (["worker"], KEYED, {}, "set KEY_THAT_IS_NOT_SET"),
        (["worker", "--model", "m"], KEYED, {}, "the model m needs a key"),
        (["worker", "--model", "n"], KEYED, {}, "choose from m"),
        (["worker", "--name", "a b"], {}, {}, "letters, digits"),
        (["worker"], {}, {"user": "w", "password_env": "NOT_SET"}, "NOT_SET is not set"),
        (["worker"], {}, {"url": "nats://w:pw@127.0.0.1"}, "url holds a password"),
        (["worker"], {}, {"url": "127.0.0.1:4222"}, "url must be an address"),
        (["worker"], {}, {"url": "tls://127.0.0.1:1", "ca_file": "no.pem"}, "check nats.ca_file"),
        (["collect"], {}, {}, "set collectors = true"),
        (["collect", "--share", "3/2"], {}, {}, "write it as 2/3"),
    ],
)
def test_a_mistake_gets_its_cure(tmp_path, arguments, model, nats, cure):
    with closed_port() as url:
        tables = settings_for(url) | {"models": [tapes.model("m", url) | model]}
        if nats is not None:
            tables["nats"] = {"url": url.replace("http", "nats")} | nats
        config = write_config(tmp_path / "cruxd.toml", tables)
        assert cure in cruxd(*arguments, "--config", config).mistake()


def test_only_the_live_daemon_does_without_a_remote_models_key():
    model = {"name": "m", "provider": "openai", "model": "m"} | KEYED
    config = tapes.config(models=[model], nats={})
    Roster(config, has_workers=True)
    with pytest.raises(UserError, match="KEY_THAT_IS_NOT_SET"):
        Roster(config)


async def test_a_collector_that_starts_before_the_daemon_feeds_it_and_stops_cleanly(
    cluster, tmp_path
):
    cluster.clock.time = system_time()  # the command has no other, and the exchange must agree
    nats = {"url": cluster.nats.url, "collectors": True}
    tables, config = settings_for(cluster.simulated.url) | {"nats": nats}, cluster.config(nats=nats)
    async with command(tmp_path, "c", tables, "collect", "--share", "1-of-1") as process:
        await until(lambda: "nats_connected" in (tmp_path / "c.log").read_text())
        async with live_daemon(cluster.db, config, Roster(config), system_time) as daemon:
            await until(lambda: daemon.hub.health().collectors and articles.feed_states(cluster.db))
            process.terminate()
            assert await asyncio.wait_for(process.wait(), 60) == 0
    assert '"level": "error"' not in (tmp_path / "c.log").read_text()


def test_one_process_loads_no_broker_library():
    script = (
        "import sys, cruxd.daemon.process, cruxd.cli.doctor.run\n"
        "import cruxd.cli.commands.worker, cruxd.cli.commands.collect\n"
        "assert not {'faststream', 'nats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
