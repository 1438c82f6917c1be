"""Reads the configuration again, all or nothing, while the daemon runs."""

from pathlib import Path

import structlog
from msgspec.structs import replace

from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle import study
from cruxd.daemon.ops.webhook import Webhook
from cruxd.daemon.services.roster import Roster
from cruxd.state import schedule
from cruxd.state.database import StorageError
from cruxd.state.records.errors import UserError

log = structlog.get_logger()

# The loops read these afresh at each use. The other tables are built into clients at the start.
RELOADED = (
    "models",
    "feeds",
    "windows",
    "scoring",
    "resolver",
    "forecasts",
    "inferability",
    "budget",
    "study",
    "alerts",
)


def reload(ctx: Context, path: Path | None) -> None:
    old = ctx.config
    try:
        read = load_config(find_config(path))
        changed = [key for key in old.__struct_fields__ if getattr(read, key) != getattr(old, key)]
        applied = [key for key in changed if key in RELOADED]
        config = replace(old, **{key: getattr(read, key) for key in applied})
        Webhook.of(config)
        # Even if the models are the same, since a key may be new.
        roster = Roster(config, has_workers=True)
        study.check(ctx.db, config, ctx.now())
        roster.changes(ctx.db)  # a file that is refused must amend nothing
        study.seal(ctx.db, config, ctx.now())
        # The cause of a failure may be what the operator has just mended.
        schedule.hasten_kinds(
            ctx.db, "generate", "forecast", "inferability", "close", "verify", "draw"
        )
        ctx.models.adopt(config, roster)
    except (UserError, StorageError, OSError) as error:
        log.error("reload_refused", reason=str(error))
        return
    log.info("reloaded", changed=applied)
    if waiting := [key for key in changed if key not in RELOADED]:
        log.warning("restart_needed", settings=waiting)
