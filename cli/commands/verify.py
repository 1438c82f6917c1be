"""`cruxd verify`: whether the record is as it was written, and how soon each crux was stamped."""

import sys
from pathlib import Path
from statistics import median_low

import click
from msgspec.structs import asdict

from cruxd.cli.options import FILE, database_path, db_option, json_option, ledger_head
from cruxd.results.output.terminal import plain, print_json, say, say_fields, say_mode
from cruxd.results.output.wording import counted, duration, time_or_none
from cruxd.state import ledger, meta, stamps
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.stamps import StampedCrux

_UNFORGEABLE_DIGITS = 32  # fewer will do to find a head, but a forger could match them


@click.command()
@db_option
@click.option(
    "--trust",
    type=FILE,
    multiple=True,
    help="An authority's root certificate. Without one, no signature is checked.",
)
@click.option(
    "--head",
    "published",
    type=ledger_head(_UNFORGEABLE_DIGITS),
    multiple=True,
    help="A head that was published, which the chain must hold.",
)
@json_option
def verify(
    db: Path | None, trust: tuple[Path, ...], published: tuple[str, ...], as_json: bool
) -> None:
    """Check the hash chain and its time stamps, offline."""
    from cruxd.results.proof import first_fault  # slow to import
    from cruxd.streams.timestamps import read_anchors

    anchors = [anchor for path in trust for anchor in read_anchors(path)]
    with open_for_reading(database_path(db)) as database, database.transaction():
        fault = first_fault(database, anchors, published)
        if as_json:
            _print_report(database, fault, trusted=bool(anchors))
        else:
            say_mode(meta.mode(database))
            if fault:
                say(f"FAILED: {plain(fault)}.", "bold red")
            else:
                _print_findings(database, published, trusted=bool(anchors))
    if fault:
        sys.exit(1)


def _print_findings(db: Database, published: tuple[str, ...], *, trusted: bool) -> None:
    head, count = ledger.head(db), len(stamps.every(db))
    if head is None:
        say("The ledger is empty, so there is nothing to verify.")
        return
    vouched = [ledger.find(db, hash_start)[0].position for hash_start in published]
    signed = (
        "each signed by a trusted authority"
        if trusted
        else "each naming its head; signatures NOT checked (give --trust ROOT.pem)"
    )
    say(f"The chain is whole: {counted(head.position, 'entry', 'entries')}.", "bold")
    say_fields(
        [
            ("Head", head.hash),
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


def _print_report(db: Database, fault: str | None, *, trusted: bool) -> None:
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
    print_json(report)


def _crux_json(crux: StampedCrux) -> dict[str, object]:
    fields = {key: time_or_none(v) if key.endswith("_at") else v for key, v in asdict(crux).items()}
    delay = None if crux.stamped_at is None else crux.stamped_at - crux.sealed_at
    return fields | {"delay_seconds": delay, "stamped_before_event": _stamped_in_time(crux)}
