"""Every command, from its `--help`. An option that several share is described once."""

import re
from collections import Counter
from collections.abc import Iterator

import click

from cruxd.cli.main import TASKS, cruxd

_PLAINER = {
    r"INTEGER( RANGE)?": "N",
    r"(\d+)<=x<=(\d+)": r"\1 to \2",
    r"x>=(\d+)": r"at least \1",
}


def lines() -> Iterator[str]:
    commands = {name: cruxd.get_command(None, name) for name in cruxd.list_commands(None)}
    uses = Counter(option for command in commands.values() for option in _options(command))
    shared = [
        option for option, count in uses.items() if count > 1 and "required]" not in option[1]
    ]
    yield "\n## Shared options\n"
    yield from map(_item, shared)
    for task, names in TASKS.items():
        yield f"\n## {task}"
        for name in names:
            command = commands[name]
            options = _options(command)
            arguments = command.collect_usage_pieces(click.Context(command))[1:]
            about = " ".join(f"{command.help} {command.epilog or ''}".split())
            common = [f"[{each[0].split()[0]}]" for each in options if each in shared]
            yield f"\n### `{' '.join([name, *arguments, *common])}`\n\n{about}"
            if own := [_item(each) for each in options if each not in shared]:
                yield from ("", *own)


def _options(command: click.Command) -> list[tuple[str, str]]:
    options = [each for each in command.params if isinstance(each, click.Option)]
    if bare := [each.opts[0] for each in options if not each.help]:
        raise ValueError(f"cruxd {command.name} needs a help text for {', '.join(bare)}")
    return [each.get_help_record(click.Context(command)) for each in options]


def _item(option: tuple[str, str]) -> str:
    item = f"- `{option[0]}`: {' '.join(option[1].split())}"
    for pattern, words in _PLAINER.items():
        item = re.sub(pattern, words, item)
    return item
