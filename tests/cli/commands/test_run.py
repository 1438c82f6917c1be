"""`cruxd run` in a process of its own, with nothing listening at any of its addresses."""

import json
import os
import subprocess
import time

from cruxd.sandbox.world_player import settings_for
from tests.support.shell import PROGRAM, closed_port, cruxd, write_config

SECRETS = {"MODEL_KEY": "hush-model", "ASKNEWS_API_KEY": "hush-search"}


def test_with_no_network_it_says_so_keeps_running_and_keeps_its_secrets(tmp_path):
    log = tmp_path / "log"
    with closed_port() as url, log.open("w") as errors:
        tables = settings_for(url) | {"database": "x.db", "asknews": {"url": url}}
        tables["feeds"] = [{"url": url.replace("//", "//me:hush-pass@") + "/rss?token=hush-feed"}]
        tables["models"][0]["api_key_env"] = "MODEL_KEY"
        config = write_config(tmp_path / "c.toml", tables)
        command = [*PROGRAM, "run", "--config", config]
        with subprocess.Popen(command, stderr=errors, env=os.environ | SECRETS) as daemon:
            try:
                status = wait_for_failures(daemon, config, log)
                second = subprocess.run(
                    command, capture_output=True, text=True, env=os.environ | SECRETS, timeout=120
                )
                assert daemon.poll() is None
                daemon.terminate()
                assert daemon.wait(120) == 0
            finally:
                daemon.kill()

    assert status["state"] == "running" and "Gamma" in status["waiting_for"]
    assert all(f"cannot reach {url}" in trouble["error"] for trouble in status["failing"])
    assert second.returncode == 2
    assert f"in use by another cruxd (process {daemon.pid})" in second.stderr
    events = {event["event"]: event for event in map(json.loads, log.read_text().splitlines())}
    assert f"cannot reach {url}/markets/keyset" in events["gamma_failed"]["error"]
    assert f"cannot reach {url}/rss" in events["feed_failed"]["error"]
    assert "daemon_stopped" in events
    for file in (log, *tmp_path.glob("x.db*")):
        assert b"hush" not in file.read_bytes()


def wait_for_failures(daemon, config, log):
    give_up_at = time.monotonic() + 120
    while daemon.poll() is None and time.monotonic() < give_up_at:
        if "gamma_failed" in (logged := log.read_text()) and "feed_failed" in logged:
            status = cruxd("status", "--config", config, "--json").json()
            if len(status["failing"]) >= 2 and status["waiting_for"]:
                return status
        time.sleep(0.1)
    raise AssertionError(log.read_text())
