"""`cruxd init`: a commented configuration to start from."""

import shlex
from importlib.resources import files
from pathlib import Path

import click

from cruxd.cli.options import FILE
from cruxd.daemon.config.load import DEFAULT_PATH
from cruxd.results.output.terminal import say
from cruxd.state.records.errors import UserError


@click.command()
@click.option(
    "--config", type=FILE, default=DEFAULT_PATH, show_default=True, help="Write this new file."
)
def init(config: Path) -> None:
    """Write a commented configuration to start from."""
    starter = files("cruxd.daemon.config").joinpath("starter.toml").read_bytes()
    try:
        with config.open("xb") as file:
            file.write(starter)
    except FileExistsError:
        raise UserError(f"{config} exists already; edit it, or give --config a new name") from None
    except OSError as error:
        raise UserError(
            f"cannot write {config}: {error.strerror}; choose a folder that you may write to"
        ) from None
    option = "" if config == DEFAULT_PATH else f" --config {shlex.quote(str(config))}"
    say(f"Wrote {config}. Next:")
    say("  1. Set ANTHROPIC_API_KEY, or list another provider's models under [[models]].")
    say(f"  2. `cruxd doctor{option}` tries every source and model once.")
    say(f"  3. `cruxd ask MARKET{option}` gets a crux on one real market.")
    say(f"  4. `cruxd run{option}` starts the daemon, which spends what [budget] allows.")
