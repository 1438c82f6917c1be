"""Cuts a long message into pieces that a NATS server takes, and puts them together again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

HEADER = "Cruxd-Piece"
PIECE_BYTES = 256 * 2**10  # a quarter of the server's default limit
MAX_PIECES = 512
MAX_BYTES = MAX_PIECES * PIECE_BYTES  # room for the longest request and reply, each quoted twice

_LABEL = re.compile(r"(\w{1,64}) (\d{1,9}) (\d{1,9})", re.ASCII)
_MAX_HELD = 2 * MAX_PIECES
_WAIT_SECONDS = 600  # well past the server's memory of duplicates, so that a resend is whole

ReceiptT = TypeVar("ReceiptT")


class PieceHeader(NamedTuple):
    message: str
    number: int
    of: int

    @classmethod
    def read(cls, header: str | None) -> "PieceHeader":
        """Raises ValueError. A message with no label is its own only piece."""
        if header is None:
            return cls("", 0, 1)
        if not (found := _LABEL.fullmatch(header)) or int(found[2]) >= int(found[3]):
            raise ValueError(f"its {HEADER} header is malformed")
        if int(found[3]) > MAX_PIECES:
            raise ValueError(f"it is over the limit of {MAX_BYTES:,} bytes")
        return cls(found[1], int(found[2]), int(found[3]))

    def __str__(self) -> str:
        return f"{self.message} {self.number} {self.of}"


def cut(message_id: str, body: bytes) -> Iterator[tuple[PieceHeader, bytes]]:
    starts = range(0, len(body) or 1, PIECE_BYTES)
    for number, start in enumerate(starts):
        yield PieceHeader(message_id, number, len(starts)), body[start : start + PIECE_BYTES]


@dataclass
class PartialMessage(Generic[ReceiptT]):
    """One message's pieces, and what acknowledges them."""

    begun_at: float
    pieces: dict[int, bytes] = field(default_factory=dict)
    receipts: list[ReceiptT] = field(default_factory=list)

    @property
    def body(self) -> bytes:
        return b"".join(piece for _, piece in sorted(self.pieces.items()))


class Reassembler(Generic[ReceiptT]):
    def __init__(self) -> None:
        self._parcels: dict[tuple[str, int], PartialMessage[ReceiptT]] = {}

    def add(
        self, label: PieceHeader, piece: bytes, receipt: ReceiptT, now: float
    ) -> PartialMessage[ReceiptT] | None:
        """The message, if this piece completes it."""
        key = label.message, label.of
        parcel = self._parcels.setdefault(key, PartialMessage(now))
        parcel.pieces[label.number] = piece
        parcel.receipts.append(receipt)
        return self._parcels.pop(key) if len(parcel.pieces) == label.of else None

    def give_up(self, now: float) -> Iterator[PartialMessage[ReceiptT]]:
        """Messages whose sender seems to have died part-way, or for which there is no room."""
        for key, parcel in list(self._parcels.items()):
            held = sum(len(each.receipts) for each in self._parcels.values())
            if held <= _MAX_HELD and now - parcel.begun_at < _WAIT_SECONDS:
                return
            yield self._parcels.pop(key)
