"""How a command changes the database, given that one connection does every write.

The command leaves a request as a file in `<database>.inbox`. Whoever holds the lock applies it:
the daemon, or the command itself if the daemon is stopped. The answer is stored in the same
transaction as the request's effects, so no crash can lose a request or have it applied twice.
"""

import os
import secrets
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec
import structlog
from msgspec import Struct

from cruxd.state import lock, meta, requests
from cruxd.state.database import Database, StorageError, to_json
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, Now
from cruxd.state.requests import RequestOutcome

log = structlog.get_logger()

TIMEOUT_SECONDS = 60.0
_POLL_SECONDS = 0.1
_WAITING, _TAKEN = ".json", ".taken"


class Request(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Its class's name says which handler it is for."""


R = TypeVar("R", bound=Request)
T = TypeVar("T")
# Runs inside a transaction, and raises UserError to refuse. What it returns is the reply.
Handler: TypeAlias = Callable[[Database, R, Instant], T]


class Inbox:
    """The lock holder's side. It leaves alone any request of a kind that it does not accept."""

    def __init__(self, db: Database, now: Now) -> None:
        self._db = db
        self._now = now
        self._folder = lock.beside(db.path, ".inbox")
        self._handlers: dict[str, tuple[type[Request], Handler[Any, object]]] = {}

    def accept(self, kind: type[R], handler: Handler[R, object]) -> None:
        self._handlers[kind.__name__] = kind, handler

    async def tick(self) -> None:
        self.answer_all()

    def answer_all(self) -> None:
        """Oldest first."""
        try:
            for file in sorted(self._folder.iterdir()):
                kind = file.stem.rpartition("-")[2]
                if file.suffix in (_WAITING, _TAKEN) and kind in self._handlers:
                    with suppress(FileNotFoundError):  # withdrawn just now
                        # Once renamed, it can no longer be withdrawn.
                        self._answer(file.rename(file.with_suffix(_TAKEN)), kind)
        except FileNotFoundError:
            pass  # no command has ever left one
        except OSError as error:
            log.warning("inbox_unreadable", error=str(error))

    def _answer(self, file: Path, kind: str) -> None:
        db, now = self._db, self._now()
        shape, handler = self._handlers[kind]
        if requests.receipt(db, file.stem) is None:
            try:
                request = msgspec.json.decode(file.read_bytes(), type=shape)
                with db.transaction():
                    reply = to_json(handler(db, request, now))
                    requests.save(db, file.stem, RequestOutcome(reply=reply), now)
            except StorageError:
                raise
            except UserError as error:
                requests.save(db, file.stem, RequestOutcome(refusal=str(error)), now)
            except Exception as error:  # or it would stop the daemon at every start
                log.exception("request_crashed", request=file.stem, error=str(error))
                refusal = f"the request failed and changed nothing ({error}); the log has more"
                requests.save(db, file.stem, RequestOutcome(refusal=refusal), now)
        file.unlink()


def submit(path: Path, request: R, reply: type[T], handler: Handler[R, T] | None = None) -> T:
    """Have a request applied, and return the reply. Without a `handler`, only a daemon can."""
    with open_for_reading(path):  # so that a mistaken path gets no folder
        file = _leave(path, request)
    gives_up_at = time.monotonic() + TIMEOUT_SECONDS
    try:
        while (receipt := _receipt(path, file)) is None:
            if time.monotonic() > gives_up_at:
                raise UserError(_unanswered(path, withdrawn=_withdraw(file)))
            if handler and not lock.is_held(path):
                with suppress(lock.DatabaseInUse), open_for_writing(path) as db:
                    inbox = Inbox(db, meta.clock_of(db))
                    inbox.accept(type(request), handler)
                    inbox.answer_all()
            time.sleep(_POLL_SECONDS)
    finally:
        _withdraw(file)
    if receipt.reply is None:
        raise UserError(receipt.refusal)
    return msgspec.json.decode(receipt.reply, type=reply)


def _leave(path: Path, request: Request) -> Path:
    folder = lock.beside(path, ".inbox")
    draft = folder / f"{time.time_ns()}-{secrets.token_hex(4)}-{type(request).__name__}.draft"
    try:
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
            _share_like(path, folder)
        with draft.open("xb") as file:
            file.write(msgspec.json.encode(request))
        _share_like(path, draft)
        return draft.rename(draft.with_suffix(_WAITING))
    except OSError as error:
        raise UserError(
            f"cannot write to {folder}: {error.strerror}; run this as the database's owner"
        ) from None


def _share_like(database: Path, made: Path) -> None:
    """Whoever may write the database may use the inbox, even if root made it under sudo."""
    model = database.stat()
    mode = stat.S_IMODE(model.st_mode) & 0o666
    with suppress(PermissionError):
        os.chown(made, model.st_uid if os.geteuid() == 0 else -1, model.st_gid)
    made.chmod(mode | (mode & 0o444) >> 2 if made.is_dir() else mode)


def _receipt(path: Path, file: Path) -> RequestOutcome | None:
    with open_for_reading(path) as db:
        return requests.receipt(db, file.stem)


def _withdraw(file: Path) -> bool:
    try:
        file.unlink()
    except FileNotFoundError:
        return False
    return True


def _unanswered(path: Path, *, withdrawn: bool) -> str:
    if withdrawn:
        return (
            f"the cruxd that holds {path} did not take the request, so nothing was changed; "
            "if it is a replay or another command, let it end, and try again"
        )
    return (
        f"the cruxd that holds {path} took the request but has not answered; it will be applied "
        "once, when the database can be written, so see the daemon's log and do not repeat it"
    )
