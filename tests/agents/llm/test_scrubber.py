import json
from urllib.parse import quote

import pytest

from cruxd.agents.llm.scrubber import Scrubber

KEY = "sk-a/b+c0123456789"


@pytest.mark.parametrize(
    "echo", [KEY, KEY.replace("/", r"\/"), KEY.replace("+", r"\u002B"), quote(KEY, safe="")]
)
def test_an_echoed_key_is_removed_and_the_json_survives(echo):
    assert json.loads(Scrubber(KEY).reply(f'"Bearer {echo}"')) == "Bearer [key]"


def test_a_placeholder_key_does_not_change_what_a_model_said():
    scrubber = Scrubber("none")
    assert scrubber.reply("Will none resign?") == "Will none resign?"
    assert scrubber.failure("bad key: none") == "bad key: [key]"
