"""A release: a run without publishers' text, from which its chain and scores can be checked."""

import hashlib
import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import msgspec
from cryptography import x509
from msgspec import Struct

from cruxd.results import proof
from cruxd.results.caveats import Caveat, caveats, labels
from cruxd.state import chain, ledger, meta, public_digests, release_rows
from cruxd.state.database import DamagedDatabase, Database
from cruxd.state.migrations import FORMAT_VERSION
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import format_time

_SUMS = "SHA256SUMS"
_MANIFEST = "manifest.json"
_DIGESTS = "unchained_digests.json"  # the public digests that the chain does not hold
_SUM_LINE = re.compile(rb"([0-9a-f]{64})  (\w+\.jsonl?)")


class _Manifest(Struct):
    format: int
    mode: str
    as_of: str
    ledger_head: str | None
    caveats: list[Caveat]
    rows: dict[str, int]


class Release(Struct, frozen=True):
    db: Database  # its rows, which mean nothing if there is a fault
    digest: str  # of its list of checksums, and so of every file
    fault: str | None


class _Fault(Exception):
    pass


def write(db: Database, folder: Path, about: Mapping[str, object]) -> tuple[dict[str, int], str]:
    """Write a release and check it. Return each table's number of rows, and the digest."""
    # Without the text nobody can check these digests, so a changed fact must not get this far.
    _require_sound(db, chain.first_changed_entry(db))
    with release_rows.blank_database(folder) as blank:
        tables = release_rows.tables(blank)
    rows = {f"{t}.jsonl": _write(folder / f"{t}.jsonl", release_rows.rows(db, t)) for t in tables}
    chained = public_digests.chained(db)
    rest = {own: public for own, public in public_digests.compute(db).items() if own not in chained}
    manifest = {**about, "format": FORMAT_VERSION, "rows": rows}
    for name, content in ((_DIGESTS, rest), (_MANIFEST, manifest)):
        (folder / name).write_bytes(json.dumps(content, indent=2).encode() + b"\n")
    sums = "".join(f"{_sha256(path)}  {path.name}\n" for path in sorted(folder.iterdir()))
    (folder / _SUMS).write_bytes(sums.encode())
    with checked(folder) as release:
        _require_sound(db, release.fault)
    return rows, release.digest


@contextmanager
def checked(
    folder: Path, anchors: Sequence[x509.Certificate] = (), published: Sequence[str] = ()
) -> Iterator[Release]:
    """Read a release and find its first fault. Each of `published` is a head or its digest."""
    if not (folder / _SUMS).is_file():
        raise UserError(
            f"{folder} has no {_SUMS}; name a folder that `cruxd export --format release` wrote"
        )
    with release_rows.blank_database(folder) as db, db.transaction():
        try:
            digest = _sha256(folder / _SUMS)
            heads = [head for head in published if not digest.startswith(head)]
            fault = "; ".join(_faults(db, folder, anchors, heads))
        except OSError as error:
            raise UserError(
                f"cannot read {error.filename}: {error.strerror}; check its permissions"
            ) from None
        yield Release(db, digest, fault or None)


def unvouched_entries(db: Database, through: int) -> int:
    """How many entries that cover text have no public digest in the chain up to this position."""
    chained = public_digests.chained(db, through)
    return sum(entry.digest not in chained for entry in public_digests.of_entries(db))


def _faults(
    db: Database, folder: Path, anchors: Sequence[x509.Certificate], heads: Sequence[str]
) -> Iterator[str]:
    """Any file that is not as it was written, and then the first thing that does not follow."""
    try:
        sums = _read_sums(folder)
        if edited := [name for name, digest in sums.items() if _sha256(folder / name) != digest]:
            yield f"{', '.join(edited)} no longer match{'es' * (len(edited) == 1)} {_SUMS}"
        manifest = _read_manifest(folder)
        tables = {f"{table}.jsonl": table for table in release_rows.tables(db)}
        if unknown := sorted(sums.keys() - {*tables, _MANIFEST, _DIGESTS}):
            raise _Fault(f"{unknown[0]} is no part of a release")
        rows = {name: _load(db, tables[name], folder / name) for name in tables if name in sums}
        if meta.mode(db) not in get_args(meta.Mode):
            raise _Fault("meta.jsonl does not give the run's mode")
        rest = msgspec.json.decode((folder / _DIGESTS).read_bytes(), type=dict[str, str])
        if fault := _chain_fault(db, rest) or proof.fault_beyond_chain(db, anchors, heads):
            raise _Fault(fault)
        for name, table in tables.items():
            if (stray := release_rows.first_stray(db, table)) is not None:
                raise _Fault(f"{name} has a row for {stray} that the chain does not give")
        _check_manifest(db, manifest, rows)
    except _Fault as fault:
        yield str(fault)
    except (ValueError, TypeError, OverflowError, RecursionError, DamagedDatabase) as error:
        yield f"the release holds a value that cannot be read ({error})"


def _check_manifest(db: Database, manifest: _Manifest, rows: Mapping[str, int]) -> None:
    head = ledger.head(db)
    stated_and_right = {
        "mode": (manifest.mode, meta.mode(db)),
        "as_of": (manifest.as_of, format_time(meta.clock(db))),
        "ledger_head": (manifest.ledger_head, head and head.hash),
        # By their labels, so that a release outlives a change of wording.
        "caveats": (labels(manifest.caveats), labels(caveats(db, provisional=True))),
        "rows": (manifest.rows, rows),
    }
    for key, (stated, right) in stated_and_right.items():
        if stated != right:
            raise _Fault(f"`{key}` in {_MANIFEST} is not what the other files give")


def _chain_fault(db: Database, unchained: Mapping[str, str]) -> str | None:
    found = public_digests.of_entries(db)
    right = {**unchained, **public_digests.chained(db)}

    def is_intact(entry: ledger.Entry) -> bool:
        if entry in found:
            return found[entry] == right.get(entry.digest)
        return chain.is_intact(db, entry)

    return chain.first_fault_in_rows(db, is_intact)


def _read_sums(folder: Path) -> dict[str, str]:
    sums = {}
    for number, line in enumerate((folder / _SUMS).read_bytes().splitlines(), 1):
        if not (match := _SUM_LINE.fullmatch(line)):
            raise _Fault(f"{_SUMS}, line {number}, is not a checksum and a file's name")
        sums[match[2].decode()] = match[1].decode()
    for name in (_MANIFEST, _DIGESTS, *sums, *sorted(path.name for path in folder.glob("*.jsonl"))):
        if not (folder / name).is_file():
            raise _Fault(f"{name} is missing")
        if name not in sums:
            raise _Fault(f"{name} is not listed in {_SUMS}")
    return sums


def _read_manifest(folder: Path) -> _Manifest:
    manifest = msgspec.json.decode((folder / _MANIFEST).read_bytes(), type=_Manifest)
    if manifest.format > FORMAT_VERSION:
        raise _Fault(f"it is in format {manifest.format}, which needs a newer cruxd")
    return manifest


def _load(db: Database, table: str, path: Path) -> int:
    """Return the number of rows."""
    types = release_rows.column_types(db, table)
    blobs = [name for name, kind in types.items() if kind == "BLOB"]
    withheld = [name for name in types if public_digests.is_withheld(table, name)]
    number = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                row = msgspec.json.decode(line, type=dict)
                if unknown := sorted(row.keys() - types.keys()):
                    raise ValueError(f"there is no column {unknown[0]}")
                if any(map(row.get, withheld)):
                    raise ValueError("it has text that a release withholds")
                row |= {name: b64decode(row[name]) for name in blobs if row.get(name) is not None}
                release_rows.add(db, table, row)
            except (ValueError, TypeError, DamagedDatabase) as error:
                raise _Fault(f"{path.name}, line {number}, cannot be read: {error}") from None
    return number


def _write(path: Path, rows: Iterable[object]) -> int:
    with path.open("wb") as file:
        return sum(bool(file.write(msgspec.json.encode(row) + b"\n")) for row in rows)


def _require_sound(db: Database, fault: str | None) -> None:
    if fault:
        raise UserError(f"{db.path} cannot be released, because {fault}; restore it from a backup")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
