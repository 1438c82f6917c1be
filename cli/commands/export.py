"""`cruxd export`: the public views as files, or the run as a tape or a release."""

import json
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import click
from msgspec import to_builtins

from cruxd.cli.options import PATH, database_path, db_option, out_option, scope_options
from cruxd.results.caveats import caveats
from cruxd.results.export_views import WRITERS, write_view
from cruxd.results.output.atomic_path import new_output
from cruxd.results.output.table_formats import print_caveats
from cruxd.results.output.terminal import MODE_LABELS, say, say_mode, say_table
from cruxd.results.snapshot import Scope, open_snapshot, scope_note
from cruxd.state import exports, meta
from cruxd.state.database import Database
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import format_time

_MAIN_VIEW = "crux_scores"

_CUTOFFS_LOST = (
    "A replay of this tape will not say that its cruxes were written after the events, or give "
    "the stated cutoffs. Publish scores from the back-test's own file, or with the caveats in "
    "manifest.json."
)


@click.command()
@db_option
@click.option(
    "--format",
    "file_format",
    type=click.Choice([*WRITERS, "tape", "release"], case_sensitive=False),
    default="csv",
    show_default=True,
    help="Write this format.",
)
@out_option(
    PATH,
    f"Write this new folder. A file such as prices.csv gets that view, or {_MAIN_VIEW}.",
)
@click.option(
    "--no-article-text",
    is_flag=True,
    help="Leave out publishers' words: headlines, quotations, reasons and prompts.",
)
@scope_options
def export(
    db: Path | None, file_format: str, out: Path, no_article_text: bool, scope: Scope
) -> None:
    """Write every view as a file, or the run as a tape or a release."""
    if file_format == "release" and (scope.since, scope.until) != (None, None):
        raise UserError(
            "a release holds the chain from its start; give --as-of, not --from or --to"
        )
    digest = None
    one_file = _names_a_file(out, file_format)
    with (
        open_snapshot(database_path(db), scope) as database,
        new_output(out, folder=not one_file) as draft,
    ):
        mode, citation = meta.mode(database), scope_note(database, scope)
        found = caveats(database, provisional=True)
        notes = list(citation.notes)
        if (file_format, mode) == ("tape", "backtest"):
            notes.append(_CUTOFFS_LOST)
        about = {
            "cruxd": version("cruxd"),
            "mode": mode,
            "as_of": format_time(meta.clock(database)),
            "ledger_head": citation.ledger_head,
            "options": citation.options,
            "article_text": not no_article_text and file_format != "release",
            "notes": [MODE_LABELS[mode], *(each.text for each in found), *notes],
            "caveats": to_builtins(found),
        }
        if file_format == "release":
            from cruxd.results import release  # slow to import

            rows, digest = release.write(database, draft, about)
        elif file_format == "tape":
            from cruxd.results.export_tape import write_tape  # slow to import

            rows = write_tape(database, draft, article_text=not no_article_text)
        else:
            with exports.without_article_text(database) if no_article_text else nullcontext():
                rows = _write_views(database, draft, file_format)
        if not (one_file or digest):
            manifest = json.dumps(about | {"rows": rows}, indent=2)
            (draft / "manifest.json").write_text(manifest + "\n")
    say_mode(mode)
    print_caveats(found)
    say_table(("view" if one_file else "file", "rows"), ((k, f"{n:,}") for k, n in rows.items()))
    for note in notes:
        say(note)
    say(f"Wrote {out}." + (" For every view, name a folder." if one_file else ""))
    if digest:
        say(f"Publish this digest apart from the release: {digest}")
    if citation.options:
        say(f"To have these figures again: {citation.options}", "dim")


def _names_a_file(out: Path, file_format: str) -> bool:
    suffix = out.suffix.lower().lstrip(".")
    if suffix in WRITERS and suffix != file_format:
        raise UserError(
            f"{out} is named as {suffix}, but the format is {file_format}; "
            f"give --format {suffix}, or another --out"
        )
    return suffix == file_format and suffix in WRITERS


def _write_views(db: Database, path: Path, file_format: str) -> dict[str, int]:
    if not path.is_dir():
        view = path.stem if path.stem in exports.views(db) else _MAIN_VIEW
        return {view: write_view(db, view, file_format, path)}
    # A view that someone has added to a copy may have any name.
    files = {f"{quote(view, safe=' ')}.{file_format}": view for view in exports.views(db)}
    return {name: write_view(db, view, file_format, path / name) for name, view in files.items()}
