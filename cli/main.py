"""The `cruxd` command. Results go to standard output; logs and mistakes to standard error."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from cruxd.daemon.runtime import logs
from cruxd.results.output.terminal import plain
from cruxd.state.database import DamagedDatabase, StorageError
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.imports import uncollected_imports

# In the order of the help. A module is imported only when needed, so that reading stays quick.
TASKS = {
    "Get started": ("demo", "init", "doctor", "try-model", "ask", "plan"),
    "Run the benchmark": ("run", "status", "costs", "worker", "collect"),
    "Read the results": ("scoreboard", "explain", "serve", "compare", "analyse"),
    "Publish": ("publish", "report", "export", "verify"),
    "Work on the past": ("history", "backtest", "replay", "import-cruxbench"),
    "Check and correct verdicts": ("review", "override", "re-resolve", "eval-resolver"),
    "Ask further questions": ("forecasts", "inferability"),
    "Look after the database": ("backup", "check", "repair", "restore", "prune"),
}
_COMMANDS = [name for names in TASKS.values() for name in names]
# The other commands have modules of their own.
_SHARED_MODULES = {"override": "corrections", "re-resolve": "corrections", "repair": "restore"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        with uncollected_imports():
            module = import_module(
                f"cruxd.cli.commands.{_SHARED_MODULES.get(name, name.replace('-', '_'))}"
            )
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [
                        (name.ljust(width), command.get_short_help_str(limit=200))
                        for name in names
                        if (command := self.get_command(ctx, name))
                    ]
                )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cruxd")
def cruxd() -> None:
    """Run the CruxBench benchmark live, on Polymarket prices and the news.

    Start with `cruxd demo`. `cruxd COMMAND --help` describes one command.
    """


def main() -> None:
    atexit.register(gc.freeze)  # or Python walks every object again as it ends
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
        _fail(f"the database is damaged: {cause}; see `cruxd repair` and `cruxd restore`", 1)
    if isinstance(cause, MemoryError):
        _fail("memory ran out; a tape is held whole, so split a large one, or allow more memory", 2)
    logs.crashed(error)
    sys.exit(1)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"cruxd: {plain(message)}", err=True)
    sys.exit(status)
