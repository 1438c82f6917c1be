"""Checks that the daemon could write its database, without writing to it."""

import os
import shutil
from collections.abc import Iterator
from functools import partial

from cruxd.cli.doctor.checks import Check, CheckWarning, Setup
from cruxd.daemon.config.settings import Config
from cruxd.daemon.lifecycle import study
from cruxd.daemon.services.roster import Roster
from cruxd.state import lock, meta
from cruxd.state.files import open_for_reading
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import UserError

_LOW_SPACE_BYTES = 10**9


def checks(setup: Setup) -> Iterator[Check]:
    yield Check("database", partial(_database, setup.config))


async def _database(config: Config) -> str:
    path = config.database_path.resolve()
    if not path.parent.is_dir():
        raise UserError(f"there is no folder {path.parent}; make it, or change the `database` key")
    for place in (path.parent, path):
        if place.exists() and not os.access(place, os.W_OK):
            raise UserError(f"this user may not write to {place}; run as the daemon's user")
    if path.exists() and path.stat().st_size:
        state = _existing(config)
    else:
        study.check_new(config, system_time())
        state = "will be created"
    free = shutil.disk_usage(path.parent).free
    found = f"{path} {state}; {free / 1e9:,.1f} GB free"
    if free < _LOW_SPACE_BYTES:
        raise CheckWarning(f"{found}; make room before the disk fills")
    return found


def _existing(config: Config) -> str:
    with open_for_reading(config.database_path) as db:
        if (mode := meta.mode(db)) != "live":
            raise UserError(
                f"{db.path} holds a {mode} run, not a live one; change the `database` key"
            )
        Roster(config, needs_keys=False).changes(db)  # refuses a name with a new meaning
        study.check(db, config, system_time())
        return "is in use by a running cruxd" if lock.is_held(db.path) else "is ready"
