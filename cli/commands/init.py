"""`cruxd init`: a commented configuration to start from."""

import shlex
from importlib.resources import files
from pathlib import Path
from string import Template

import click

from cruxd.cli.options import FILE
from cruxd.daemon.config.load import DEFAULT_PATH
from cruxd.results.output.terminal import say
from cruxd.state.records.errors import UserError

_ROLES = "generator", "resolver", "screener"
_MODELS = {
    "anthropic": ("claude-opus-5.5", "claude-sonnet-5.5", "claude-haiku-5.5"),
    "openai": ("gpt-6.3-astra", "gpt-6-sol", "gpt-6-luna"),
}


@click.command()
@click.option(
    "--config", type=FILE, default=DEFAULT_PATH, show_default=True, help="Write this new file."
)
@click.option(
    "--provider",
    type=click.Choice(list(_MODELS), case_sensitive=False),
    help="List a generator and a resolver of this provider, so that its one key is enough.",
)
def init(config: Path, provider: str | None) -> None:
    """Write a commented configuration to start from."""
    try:
        with config.open("x", encoding="utf-8") as file:
            file.write(_starter(provider))
    except FileExistsError:
        raise UserError(f"{config} exists already; edit it, or give --config a new name") from None
    except OSError as error:
        raise UserError(
            f"cannot write {config}: {error.strerror}; choose a folder that you may write to"
        ) from None
    option = "" if config == DEFAULT_PATH else f" --config {shlex.quote(str(config))}"
    say(f"Wrote {config}. Next:")
    if provider:
        say(f"  1. Set {provider.upper()}_API_KEY in the environment.")
    else:
        say("  1. List a generator and a resolver under [[models]], and set their keys.")
    say(f"  2. `cruxd doctor{option}` tries every source and model once.")
    say(f"  3. `cruxd ask MARKET{option}` gets a crux on one real market.")
    say(f"  4. `cruxd run{option}` starts the daemon, which spends what [budget] allows.")


def _starter(chosen: str | None) -> str:
    """Unless a provider is chosen, the models that would open windows are only comments."""
    provider = chosen or "anthropic"
    fields = {"provider": provider, "off": "" if chosen else "# "}
    for role, name in zip(_ROLES, _MODELS[provider], strict=True):
        model = name.replace(".", "-") if provider == "anthropic" else name
        fields |= {role: name, f"{role}_id": model}
    text = files("cruxd.daemon.config").joinpath("starter.toml").read_text("utf-8")
    return Template(text).safe_substitute(fields)
