"""`cruxd verify`: whether the record is as it was written, and how soon each crux was stamped."""

import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median_low

import click
from msgspec.structs import asdict, astuple

from cruxd.cli.options import FILE, FOLDER, database_path, db_option, json_option, ledger_head
from cruxd.results.output.terminal import plain, print_json, say, say_fields, say_mode
from cruxd.results.output.wording import counted, duration, time_or_none
from cruxd.state import ledger, meta, stamps
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.errors import UserError
from cruxd.state.stamps import StampedCrux

_UNFORGEABLE_DIGITS = 32  # fewer will do to find a head, but a forger could match them


@click.command()
@db_option
@click.option("--release", type=FOLDER, help="Check this exported release, not a database.")
@click.option(
    "--trust",
    type=FILE,
    multiple=True,
    help="Trust this root certificate. Without one, no signature is checked.",
)
@click.option(
    "--head",
    "published",
    type=ledger_head(_UNFORGEABLE_DIGITS),
    multiple=True,
    help="Check against this published head, or this digest of a release.",
)
@json_option
def verify(
    db: Path | None,
    release: Path | None,
    trust: tuple[Path, ...],
    published: tuple[str, ...],
    as_json: bool,
) -> None:
    """Check the hash chain and its time stamps, offline."""
    from cruxd.results.proof import first_fault  # slow to import
    from cruxd.results.release import checked
    from cruxd.streams.timestamps import read_anchors

    if db and release:
        raise UserError("--db and --release do not go together; give one")
    anchors = [anchor for path in trust for anchor in read_anchors(path)]
    with ExitStack() as stack:
        if release:
            database, digest, fault = astuple(
                stack.enter_context(checked(release, anchors, published))
            )
        else:
            database, digest = stack.enter_context(open_for_reading(database_path(db))), None
            stack.enter_context(database.transaction())
            fault = first_fault(database, anchors, published)
        if as_json:
            _print_report(database, fault, published, digest, trusted=bool(anchors))
        else:
            if not (release and fault):  # its mode may be what was lost
                say_mode(meta.mode(database))
            if fault:
                say(f"FAILED: {plain(fault)}.", "bold red")
            else:
                _print_findings(database, published, digest, trusted=bool(anchors))
    if fault:
        sys.exit(1)


def _published_entries(db: Database, published: tuple[str, ...]) -> list[int]:
    """What is no head is a release's digest, which vouches for all of it."""
    head = ledger.head(db)
    last = head.position if head else 0
    return [next((e.position for e in ledger.find(db, each)), last) for each in published]


def _unvouched(db: Database, published: tuple[str, ...], digest: str, *, trusted: bool) -> int:
    """The entries of a release whose facts nothing outside it vouches for, for want of text."""
    from cruxd.results.release import unvouched_entries

    if any(map(digest.startswith, published)):
        return 0
    stamped = stamps.last_stamped(db) if trusted else 0
    return unvouched_entries(db, max([*_published_entries(db, published), stamped]))


def _print_findings(
    db: Database, published: tuple[str, ...], digest: str | None, *, trusted: bool
) -> None:
    head, count = ledger.head(db), len(stamps.every(db))
    if head is None:
        say("The ledger is empty, so there is nothing to verify.")
        return
    vouched = _published_entries(db, published)
    signed = (
        "each signed by a trusted authority"
        if trusted
        else "each naming its head; signatures NOT checked (give --trust ROOT.pem)"
    )
    say(f"The chain is whole: {counted(head.position, 'entry', 'entries')}.", "bold")
    say_fields(
        [
            ("Head", head.hash),
            ("Release", digest),
            ("Scores", "every final score and ranking follows from the chain"),
            ("Published", ", ".join(f"entry {position:,}" for position in vouched)),
            ("Stamps", f"{count:,}, {signed}" if count else "none"),
            *(_delays(stamps.sealed_cruxes(db)) if count else ()),
        ]
    )
    last = max([*vouched, stamps.last_stamped(db) if trusted else 0])
    if not last:
        say(
            "This shows only that the file agrees with itself: whoever holds it could have made "
            "it all anew. A trusted stamp (--trust) or a published head (--head) rules that out."
        )
    elif last < head.position:
        say(
            f"Nothing outside the file vouches for what follows entry {last:,}, "
            "and later entries could have been cut off unseen."
        )
    if last and digest and not any(map(digest.startswith, published)):
        say(
            "No entry covers its calls: the costs, the models as served, and the searches behind "
            "any feeds-only caveat. Only its published digest (--head) vouches for them."
        )
    if last and digest and (left := _unvouched(db, published, digest, trusted=trusted)):
        say(
            f"The facts of {counted(left, 'entry', 'entries')}, verdicts' times among them, rest "
            "on the release's own word, because their digests cover text that it withholds. Its "
            "published digest (--head) vouches for them.",
            "yellow",
        )


def _delays(cruxes: list[StampedCrux]) -> list[tuple[str, str]]:
    delays = {c.crux_id: c.stamped_at - c.sealed_at for c in cruxes if c.stamped_at is not None}
    if not delays:
        return []
    slowest, median = max(delays, key=delays.__getitem__), median_low(delays.values())
    resolved = [crux for crux in cruxes if crux.resolved_at is not None]
    late = [crux.crux_id for crux in resolved if not _stamped_in_time(crux)]
    return [
        (
            "Seal to stamp",
            f"median {duration(median, 1)}, longest {duration(delays[slowest], 1)} "
            f"(crux {slowest}); {len(delays):,} of {len(cruxes):,} cruxes are stamped",
        ),
        (
            "Before the event",
            f"{len(resolved) - len(late):,} of {len(resolved):,} resolved cruxes were stamped first"
            + (f"; the rest, from crux {late[0]}, have no such proof" if late else ""),
        ),
    ]


def _stamped_in_time(crux: StampedCrux) -> bool | None:
    if crux.resolved_at is None:
        return None
    return crux.stamped_at is not None and crux.stamped_at < crux.resolved_at


def _print_report(
    db: Database,
    fault: str | None,
    published: tuple[str, ...],
    digest: str | None,
    *,
    trusted: bool,
) -> None:
    report: dict[str, object] = {"mode": meta.mode(db), "ok": not fault, "fault": fault}
    if not fault:
        head = ledger.head(db)
        report |= {
            "entries": head.position if head else 0,
            "ledger_head": head.hash if head else None,
            "stamps": len(stamps.every(db)),
            "signatures_checked": trusted,
            "cruxes": [_crux_json(crux) for crux in stamps.sealed_cruxes(db)],
        }
        if digest:
            left = _unvouched(db, published, digest, trusted=trusted)
            report |= {"release_digest": digest, "unvouched_entries": left}
    print_json(report)


def _crux_json(crux: StampedCrux) -> dict[str, object]:
    fields = {key: time_or_none(v) if key.endswith("_at") else v for key, v in asdict(crux).items()}
    delay = None if crux.stamped_at is None else crux.stamped_at - crux.sealed_at
    return fields | {"delay_seconds": delay, "stamped_before_event": _stamped_in_time(crux)}
