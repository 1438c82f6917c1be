"""Makes a file or a folder that appears whole or not at all, and never in another's place."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cruxd.state.records.errors import UserError


@contextmanager
def new_output(path: Path, *, folder: bool) -> Iterator[Path]:
    """Yields where to write. An empty folder counts as free."""
    try:
        _require_free(path, folder)
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".cruxd-unfinished-", dir=target.parent) as scratch:
            draft = Path(scratch, target.name)
            if folder:
                draft.mkdir()
            yield draft
            _require_free(path, folder)
            draft.replace(target)
    except OSError as error:
        raise UserError(
            f"cannot write {path}: {error.strerror or error}; choose another --out"
        ) from None


def _require_free(path: Path, folder: bool) -> None:
    empty = folder and path.is_dir() and not any(path.iterdir()) and not path.samefile(".")
    if (path.exists() or path.is_symlink()) and not empty:
        raise UserError(f"{path} is there already; remove it, or choose another --out")
