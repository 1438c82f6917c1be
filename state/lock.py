"""One writer for each database. The kernel frees the lock when its holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cruxd.state.records.errors import UserError

_TRIES = 10  # `is_held` takes the lock for an instant, which must not turn a daemon away


class DatabaseInUse(UserError):
    pass


def beside(database: Path, suffix: str) -> Path:
    real = database.resolve()
    return real.with_name(real.name + suffix)


@contextmanager
def hold(database: Path) -> Iterator[None]:
    try:
        file = beside(database, ".lock").open("a+")
    except OSError as error:
        raise UserError(
            f"cannot write beside {database}: {error.strerror}; "
            "choose a folder that exists and that you may write to"
        ) from None
    with file:
        for _ in range(_TRIES):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.02)
        else:
            file.seek(0)
            raise DatabaseInUse(
                f"{database} is in use by another cruxd (process {file.read().strip() or '?'}); "
                "stop that one, or use another database"
            )
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        yield


def is_held(database: Path) -> bool:
    try:
        with beside(database, ".lock").open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False
