"""Checks a database's chain, its stamps and its final scores from the file alone."""

from collections.abc import Iterator, Sequence

from cryptography import x509

from cruxd.results.integrity import wrong_figures
from cruxd.state import chain, invariants, ledger, stamps, windows
from cruxd.state.database import Database
from cruxd.state.records.times import format_time
from cruxd.streams.timestamps import BadStamp, OtherMessage, check_stamp


def first_fault(
    db: Database, anchors: Sequence[x509.Certificate], published: Sequence[str]
) -> str | None:
    """Return the first fault alone, since each check relies on those before it."""
    return chain.first_fault(db) or fault_beyond_chain(db, anchors, published)


def fault_beyond_chain(
    db: Database, anchors: Sequence[x509.Certificate], published: Sequence[str]
) -> str | None:
    return (
        next(_stamp_faults(db, anchors), None)
        or next(_unknown_heads(db, published), None)
        or next(map(": ".join, invariants.broken_rules(db, invariants.BESIDE_CHAIN)), None)
        or next(_wrong_figures(db), None)
    )


def _stamp_faults(db: Database, anchors: Sequence[x509.Certificate]) -> Iterator[str]:
    last_good = 0
    for stamp in stamps.every(db):
        name = f"the stamp of entry {stamp.position}"
        try:
            time = check_stamp(stamp.reply, ledger.hash_at(db, stamp.position).encode(), anchors)
        except OtherMessage:
            yield (
                f"{name} is for another hash: one of entries {last_good + 1} to {stamp.position} "
                "was changed, dropped or reordered, and the chain was then made anew"
            )
        except BadStamp as error:
            yield f"{name} {error}"
        else:
            if time != stamp.stamped_at:
                yield f"{name} was made at {format_time(time)}, not at the time stored with it"
            last_good = stamp.position
    if anchors and not last_good:
        yield "there is no stamp to check against the certificates given"


def _unknown_heads(db: Database, published: Sequence[str]) -> Iterator[str]:
    for head in published:
        if not ledger.find(db, head):
            yield (
                f"no entry has the hash {head}: the ledger was cut short or made anew since that "
                "was published, or this is an older copy or another run"
            )


def _wrong_figures(db: Database) -> Iterator[str]:
    """Check the ranked scores, which are outside the chain but follow from what is in it."""
    final = [window for window in windows.every(db) if window.status == "final"]
    return wrong_figures(db, final)
