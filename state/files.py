"""Opening and closing the file, for its one writer and for any number of readers."""

import glob
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from cruxd.state import lock, meta
from cruxd.state.database import DamagedDatabase, Database
from cruxd.state.migrations import APPLICATION_ID, FORMAT_VERSION, migrate, tables_in_place_of_views
from cruxd.state.records.errors import UserError

SQLITE_VERSION = sqlite3.sqlite_version
_RESCUED = ".rescued-"
_WAL_KEPT_BYTES = 64 * 2**20
_STATEMENTS = 512  # kept prepared; a day's work uses more than Python's 128


@contextmanager
def open_for_writing(path: Path, mode: meta.Mode | None = None) -> Iterator[Database]:
    """Take the lock and migrate. With a `mode`, create the file, or insist that it has that one."""
    if mode is None:
        require_file(path)
    elif mode == "live":
        _refuse_beside_rescued(path)
    _inspect(path, mode)  # before the lock, whose file would litter a mistaken path
    with lock.hold(path):
        version, found = _inspect(path, mode)
        live = (found or mode) == "live"
        try:
            connection = sqlite3.connect(path, isolation_level=None, cached_statements=_STATEMENTS)
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.Error as error:
            cure = "check its permissions"
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                cure = "another program is using it, perhaps `cruxd report`, so let that end first"
            raise UserError(f"cannot write to {path}: {error}; {cure}") from None
        try:
            # A live crux cannot be asked for again, so its commit must survive a power cut.
            connection.execute(f"PRAGMA synchronous = {'FULL' if live else 'NORMAL'}")
            connection.execute(f"PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}")
            if not live:  # such a run writes the same pages again within seconds
                connection.execute("PRAGMA cache_size = 4000")
                connection.execute("PRAGMA wal_autocheckpoint = 10000")
            if version < FORMAT_VERSION:
                migrate(connection)
            connection.execute("PRAGMA foreign_keys = ON")
            db = Database(connection, path, writes=True)
            if found is None:
                meta.put(db, "mode", mode or "live")
            with _saved_if_deleted(db):
                yield db
        finally:
            _close(connection, path, keep_side_files=live)


@contextmanager
def as_scratch(db: Database) -> Iterator[None]:
    """Shut out readers and risk the file in a crash, which saves locking it for each statement."""
    for pragma in ("synchronous = OFF", "journal_mode = MEMORY", "locking_mode = EXCLUSIVE"):
        db.rows(f"PRAGMA {pragma}")
    try:
        yield
    finally:
        db.rows("PRAGMA locking_mode = NORMAL")
        db.rows("PRAGMA user_version")  # the lock is let go at the next read


def first_damage(path: Path) -> str | None:
    """What SQLite's quick check finds wrong with the pages, on a connection of its own."""
    with closing(connect_read_only(path)) as connection:
        db = Database(connection, path)
        with suppress(DamagedDatabase):  # real damage is noted as it is raised
            if (found := db.value("PRAGMA quick_check(1)")) != "ok":
                return " ".join(found.splitlines()[-1:])
        return db.damage.get("the file")


def is_deleted(db: Database) -> bool:
    """Whether the writer's file or its log has been deleted or replaced since it was opened."""
    return any(_inode(path) != inode for path, inode in db.inodes.items())


def rescue_path(db: Database) -> Path:
    return lock.beside(db.path, f"{_RESCUED}{db.inodes[db.path]}")


@contextmanager
def _saved_if_deleted(db: Database) -> Iterator[None]:
    """A deleted file lives on only while it is open, so it is copied out before it is closed."""
    db.value("PRAGMA user_version")  # a file that was not in WAL mode has no log until it is read
    db.inodes = {path: _inode(path) for path in (db.path, lock.beside(db.path, "-wal"))}
    try:
        yield
    finally:
        if is_deleted(db):
            with suppress(sqlite3.Error), closing(sqlite3.connect(rescue_path(db))) as copy:
                db.connection.backup(copy)


def _refuse_beside_rescued(path: Path) -> None:
    """Going on with an empty or older file would ask again for cruxes that are sealed."""
    prefix = lock.beside(path, _RESCUED)
    for rescued in prefix.parent.glob(f"{glob.escape(prefix.name)}*[0-9]"):
        raise UserError(
            f"{rescued} holds the run whose file was deleted or replaced; move away what is left "
            f"of {path.name}, with its -wal and -shm, and give that name to the rescued file; or "
            "move the rescued file away to go on without it"
        )


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


@contextmanager
def open_for_reading(path: Path) -> Iterator[Database]:
    """Never changes the file: an older format is migrated in a temporary copy."""
    with open_as_it_is(path) as db:
        if db.value("PRAGMA user_version") == FORMAT_VERSION:
            yield db
            return
        with closing(sqlite3.connect("", isolation_level=None)) as copy:
            db.connection.backup(copy)
            for name in tables_in_place_of_views(copy):  # `verify` reports these from the file
                copy.execute(f"DROP TABLE {name}")
            migrate(copy)
            yield Database(copy, path)


def is_in_older_format(path: Path) -> bool:
    with open_as_it_is(path) as db:
        return bool(db.value("PRAGMA user_version") < FORMAT_VERSION)


@contextmanager
def open_as_it_is(path: Path) -> Iterator[Database]:
    """Read-only, and perhaps in an older format, which the queries here do not know."""
    require_file(path)
    if _inspect(path, None)[1] is None:
        raise UserError(f"{path} is empty; `cruxd run`, `demo` or `replay` fills a database")
    with closing(connect_read_only(path)) as connection:
        yield Database(connection, path)


def require_file(path: Path) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder, and no database; `cruxd replay` makes one of a tape")
    if not path.exists():
        raise UserError(
            f"there is no database at {path}; name one with --db, "
            "or make one with `cruxd run`, `demo` or `replay`"
        )


def connect_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, isolation_level=None)


def _inspect(path: Path, wanted: meta.Mode | None) -> tuple[int, meta.Mode | None]:
    """The file's format version and mode, read without writing to it."""
    if not path.exists():
        return 0, None
    try:
        with closing(connect_read_only(path)) as connection:
            db = Database(connection, path)
            if not db.value("SELECT count(*) FROM sqlite_master"):
                return 0, None
            if db.value("PRAGMA application_id") != APPLICATION_ID:
                raise UserError(f"{path} is another program's database; choose another file")
            version = db.value("PRAGMA user_version")
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{path} was written by a newer cruxd (format {version}; this one reads up to "
                    f"{FORMAT_VERSION}); upgrade cruxd"
                )
            mode = meta.get(db, "mode")
    except sqlite3.Error as error:
        if path.is_file() and error.sqlite_errorname.startswith(("SQLITE_IOERR", "SQLITE_FULL")):
            raise
        cure = "name a cruxd database that you may read"
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            cure = "if it is a cruxd database, it is damaged: try `cruxd repair`, then `restore`"
        raise UserError(f"cannot read {path}: {error}; {cure}") from None
    if wanted and mode and mode != wanted:
        raise UserError(f"{path} holds a {mode} run, not a {wanted} one; choose another file")
    return version, mode


def _close(connection: sqlite3.Connection, path: Path, *, keep_side_files: bool) -> None:
    with suppress(sqlite3.Error):  # a long reader or a full disk must not hold up a stop
        connection.execute("PRAGMA busy_timeout = 0")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if not keep_side_files:
            connection.execute("PRAGMA journal_mode = DELETE")
    # A read-only user needs -wal and -shm, which vanish if the last to close is a writer.
    with suppress(sqlite3.Error), closing(connect_read_only(path)) as last:
        last.execute("SELECT count(*) FROM sqlite_master").fetchall()
        connection.close()
    connection.close()
