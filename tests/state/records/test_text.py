import json
import unicodedata

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from cruxd.state.records.text import one_line, printable, storable, storable_json


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_can_be_stored_and_printed(text):
    text += "\0\ud800\x1b\x9b\u2028"
    assert b"\0" not in storable(text).encode()
    assert not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, one_line(text)))
    assert {c for c in printable(text) if unicodedata.category(c) in ("Cc", "Cs")} <= {"\t", "\n"}


def test_half_an_emoji_is_marked_and_a_whole_one_kept():
    cut = json.loads(r'["\ud83d\ude00 \ud83d"]')
    assert msgspec.json.decode(storable_json(cut)) == ["😀 \ufffd"]
