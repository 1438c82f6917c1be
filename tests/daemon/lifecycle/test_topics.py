import pytest

from cruxd.daemon.lifecycle.topics import is_excluded
from cruxd.state.records.world import Market


@pytest.mark.parametrize(
    ("question", "description", "excluded"),
    [
        ("Brent at an all time high by May?", "By the settlement price.", False),
        ("Will Acme's shares close at an all-time high?", "", False),
        ("Will the SEC fine Acme?", "", False),
        ("Will Jordan airdrop aid?", "", False),
        ("Will NATO confirm an interception of a jet?", "", False),
        ("Cardano at an all time high by May?", "By the ADA/USDT candles on Binance.", True),
        ("Will Acme launch a token?", "", True),
        ("Will Georgia win the SEC?", "", True),
        ("Will Smith have 1,000 rushing yards?", "", True),
    ],
)
def test_an_ambiguous_word_needs_a_hint_of_its_topic(question, description, excluded):
    assert is_excluded(Market(id="1", question=question, description=description)) == excluded
