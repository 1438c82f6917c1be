import pytest

from cruxd.streams.nats.pieces import MAX_PIECES, PIECE_BYTES, PieceHeader, Reassembler, cut


@pytest.mark.parametrize("size", [0, 1, PIECE_BYTES, 2 * PIECE_BYTES + 1])
def test_pieces_in_any_order_and_repeated_make_the_message(size):
    body, assembly = (bytes(range(251)) * 3000)[:size], Reassembler()
    *most, last = reversed(list(cut("id", body)))
    for label, piece in most * 2:
        assert assembly.add(PieceHeader.read(str(label)), piece, "receipt", 0) is None
    parcel = assembly.add(*last, "receipt", 0)
    assert (parcel.body, len(parcel.receipts)) == (body, 2 * len(most) + 1)


@pytest.mark.parametrize("header", ["", "id 1 1", "id -1 2", f"id 0 {MAX_PIECES + 1}"])
def test_a_bad_label_is_refused(header):
    with pytest.raises(ValueError):
        PieceHeader.read(header)


def test_unfinished_messages_are_given_up_when_old_or_too_many():
    assembly = Reassembler()
    assembly.add(PieceHeader("old", 0, 2), b"old", None, 0)
    assembly.add(PieceHeader("new", 0, 2), b"new", None, 3000)
    assert [parcel.body for parcel in assembly.give_up(3000)] == [b"old"]
    for number in range(2 * MAX_PIECES):
        assembly.add(PieceHeader(f"flood{number}", 0, 2), b"", None, 3000)
    assert [parcel.body for parcel in assembly.give_up(3000)] == [b"new"]
