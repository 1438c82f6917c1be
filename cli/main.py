"""The `cruxd` command. Results go to standard output; logs and mistakes to standard error."""

import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from cruxd.daemon.runtime import logs
from cruxd.results.output.terminal import plain
from cruxd.state.database import DamagedDatabase, StorageError
from cruxd.state.records.errors import OutsideError, UserError

# Each command and its module, which is imported only when needed, so that reading stays quick.
_COMMANDS = {
    "demo": "demo",
    "init": "init",
    "doctor": "doctor",
    "try-model": "try_model",
    "plan": "plan",
    "run": "run",
    "worker": "worker",
    "collect": "collect",
    "status": "status",
    "costs": "costs",
    "scoreboard": "scoreboard",
    "explain": "explain",
    "serve": "serve",
    "publish": "publish",
    "analyse": "analyse",
    "forecasts": "forecasts",
    "inferability": "inferability",
    "report": "report",
    "export": "export",
    "verify": "verify",
    "review": "review",
    "override": "corrections",
    "re-resolve": "corrections",
    "backup": "backup",
    "check": "check",
    "prune": "prune",
    "replay": "replay",
    "import-cruxbench": "import_cruxbench",
    "eval-resolver": "eval_resolver",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        module = import_module(f"cruxd.cli.commands.{_COMMANDS[name]}")
        command: click.Command = getattr(module, name.replace("-", "_"))
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cruxd")
def cruxd() -> None:
    """Run the CruxBench benchmark live, on Polymarket prices and the news."""


def main() -> None:
    logs.configure()
    try:
        sys.exit(cruxd.main(prog_name="cruxd", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "cruxd"
        _fail(f"{error.format_message()} See `{command} --help`.", 2)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
    except Exception as error:
        _report(error)


def _report(error: BaseException) -> NoReturn:
    cause = error
    while isinstance(cause, ExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, UserError):
        _fail(str(cause), 2)
    if isinstance(cause, OutsideError):
        _fail(f"{cause}; `cruxd doctor` tries each source", 1)
    if isinstance(cause, StorageError):
        _fail(f"the database failed: {cause}; check the disk, then run `cruxd check`", 1)
    if type(cause) is DamagedDatabase:
        _fail(f"the database is damaged: {cause}; restore it from a backup", 1)
    logs.crashed(error)
    sys.exit(1)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"cruxd: {plain(message)}", err=True)
    sys.exit(status)
