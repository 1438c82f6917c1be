"""Writes the site as files, from one snapshot of the database."""

import os
from collections.abc import Iterator
from pathlib import Path

from cruxd.state.database import Database
from cruxd.state.records.errors import UserError
from cruxd.web.page import Address, SitePage
from cruxd.web.pages import PAGES
from cruxd.web.renderer import Document, Renderer, assets, file_name

MANIFEST = ".cruxd-files"  # what we wrote, so that nothing else is ever replaced or deleted


def publish(db: Database, out: Path) -> int:
    """Write the site as files, and return their number."""
    try:
        with db.transaction():
            # The front page comes last, so that a folder that is being served has no broken link.
            pages = [(page, at) for page in reversed(PAGES) for at in page.addresses(db)]
            names = {*assets(), *(name for each in pages for name in _names(*each) if name)}
            before = _claim(out, names)
            for name, document in _documents(db, pages):
                _write(out / name, document.body)
        for file in list(out.rglob("*")):
            if (name := file.relative_to(out).as_posix()) in before and name not in names:
                file.unlink()
        _write_manifest(out, names)
    except OSError as error:
        raise UserError(
            f"cannot write to {out}: {error.strerror}; choose another folder with --out"
        ) from None
    return len(names)


def _claim(out: Path, names: set[str]) -> set[str]:
    """Return the files of earlier runs. Refuse, before any write, if another's is in the way."""
    manifest = out / MANIFEST
    before = set(manifest.read_text(errors="replace").splitlines() if manifest.exists() else ())
    for name in sorted(names - before):
        if os.path.lexists(out / name):
            raise UserError(
                f"{out / name} is in the way, and cruxd did not write it; "
                "move it, or choose another folder with --out"
            )
    _write_manifest(out, before | names)  # first, in case we are interrupted
    return before


def _names(page: SitePage, address: Address) -> tuple[str, str | None]:
    """The files of a page and of its JSON."""
    json = page.api and file_name(f"api/{page.api}", address, ".json")
    return file_name(page.path, address, ".html"), json


def _documents(
    db: Database, pages: list[tuple[SitePage, Address]]
) -> Iterator[tuple[str, Document]]:
    yield from assets().items()
    renderer = Renderer(published=True)
    for page, address in pages:
        data, (html, json) = renderer.load(db, page, address), _names(page, address)
        if json:
            yield json, renderer.json(data)
        yield html, renderer.html(page, address, data)


def _write_manifest(out: Path, names: set[str]) -> None:
    _write(out / MANIFEST, "".join(f"{name}\n" for name in sorted(names)).encode())


def _write(file: Path, body: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.partial")
    partial.write_bytes(body)
    partial.replace(file)
