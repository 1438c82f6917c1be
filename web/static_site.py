"""Writes the site as files, from one snapshot of the database."""

from collections.abc import Iterator
from pathlib import Path

from cruxd.state.database import Database
from cruxd.state.records.errors import UserError
from cruxd.web.pages import PAGES
from cruxd.web.renderer import Document, Renderer, assets, file_name

MANIFEST = ".cruxd-files"  # what we wrote, so that nothing else is ever replaced or deleted


def publish(db: Database, out: Path) -> int:
    """Write the site as files, and return their number."""
    try:
        before = _claim(out)
        written = set()
        with db.transaction(), (out / MANIFEST).open("a", buffering=1) as manifest:
            for name, document in _documents(db):
                if name not in before:
                    manifest.write(f"{name}\n")  # first, in case we are interrupted
                _write(out / name, document.body)
                written.add(name)
        for file in list(out.rglob("*")):
            if (name := file.relative_to(out).as_posix()) in before and name not in written:
                file.unlink()
        _write(out / MANIFEST, "".join(f"{name}\n" for name in sorted(written)).encode())
    except OSError as error:
        raise UserError(
            f"cannot write to {out}: {error.strerror}; choose another folder with --out"
        ) from None
    return len(written)


def _claim(out: Path) -> set[str]:
    """The files of the last run. Without one, nothing may stand where the site would."""
    if (out / MANIFEST).exists():
        return set((out / MANIFEST).read_text(errors="replace").splitlines())
    out.mkdir(parents=True, exist_ok=True)
    ours = {"index", "static", "api", *(page.path.partition("/")[0] for page in PAGES)}
    for entry in sorted(out.iterdir()):
        if entry.stem.partition("-")[0] in ours:
            raise UserError(
                f"{entry} is in the way, and cruxd did not write it; choose an empty folder"
            )
    return set()


def _documents(db: Database) -> Iterator[tuple[str, Document]]:
    """Yield every file, the front page last, so that a served folder has no broken link."""
    yield from assets().items()
    renderer = Renderer(published=True)
    for page in reversed(PAGES):
        for address in page.addresses(db):
            data = renderer.load(db, page, address)
            if page.api:
                yield file_name(f"api/{page.api}", address, ".json"), renderer.json(data)
            yield file_name(page.path, address, ".html"), renderer.html(page, address, data)


def _write(file: Path, body: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.partial")
    partial.write_bytes(body)
    partial.replace(file)
