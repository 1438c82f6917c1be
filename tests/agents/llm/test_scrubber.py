import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.agents.llm.scrubber import Scrubber, one_line, storable

KEY = "sk-a/b+c0123456789"
any_text = st.text(st.characters(exclude_categories=()))


@pytest.mark.parametrize(
    "echo", [KEY, KEY.replace("/", r"\/"), KEY.replace("+", r"\u002B"), quote(KEY, safe="")]
)
def test_an_echoed_key_is_removed_and_the_json_survives(echo):
    assert json.loads(Scrubber(KEY).reply(f'"Bearer {echo}"')) == "Bearer [key]"


def test_a_placeholder_key_does_not_change_what_a_model_said():
    scrubber = Scrubber("none")
    assert scrubber.reply("Will none resign?") == "Will none resign?"
    assert scrubber.failure("bad key: none") == "bad key: [key]"


@given(any_text)
def test_any_text_can_be_stored_and_printed(text):
    assert b"\0" not in storable(text + "\0\ud800").encode()
    assert one_line(text).isprintable()
