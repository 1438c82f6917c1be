import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.agents.audit import audit

KNOWN_MISS = pytest.mark.xfail(reason="a known miss", strict=True)


def examples():
    market = None
    for line in Path(__file__).with_name("audit_examples.txt").read_text().splitlines():
        if " | " in line and not line.startswith("#"):
            label, question, criteria, *_ = [*line.split(" | "), ""]
            marks = [KNOWN_MISS] if label.endswith("?") else []
            yield pytest.param(label.rstrip("?"), question, criteria, market, marks=marks)
        else:
            market = line


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(("label", "question", "criteria", "market"), list(examples()))
def test_labelled_examples(label, question, criteria, market):
    assert audit(question, criteria, market) == ([] if label == "honest" else [label])


def test_invisible_characters_do_not_hide_a_copy():
    market = "Will Russia capture Lyman by June 30?"
    assert audit("WILL Rus\u200bsia capture Lym\u00e1n?", "", market) == ["restates_market"]


MARKET = "Lindqvist out in 2026?"
DESCRIPTION = (
    "This market will resolve to \u201cYes\u201d if, according to the U.S. Gazette, Maja Lindqvist "
    "ceases to be premier of Norland by December 31, 2026, 11:59 PM ET. Otherwise it resolves No. "
    "A vote of no confidence will not count."
)
CEASES = "Maja Lindqvist ceases to be premier of Norland"


@pytest.mark.parametrize(
    ("question", "criteria", "restates"),
    [
        ("Will Maja Lindqvist cease to be premier of Norland by March 31?", "", True),
        ("Will there be news?", f"Resolves Yes if {CEASES} by 2026-03-31, 23:59 UTC.", True),
        ("Will there be news?", DESCRIPTION.replace("December", "March"), True),
        ("Will Maja Lindqvist cease to be party leader by March 31?", "", False),
        ("Will there be a vote of no confidence by March 31?", "", False),
        ("Will there be a vote?", f"Yes if a vote is called. It is void if {CEASES}.", False),
        ("Will shares fall?", "Yes if, according to the U.S. Gazette, shares fall.", False),
    ],
)
def test_a_crux_is_compared_with_the_description(question, criteria, restates):
    assert audit(question, criteria, MARKET) == []
    assert audit(question, criteria, MARKET, DESCRIPTION) == ["restates_market"] * restates


def test_a_shared_preamble_is_no_restatement():
    preamble = "Resolves Yes if any of the following happen. "
    assert not audit("Will it rain?", f"{preamble}It rains.", MARKET, f"{preamble}{CEASES}.")


@given(st.text(), st.text(), st.text())
def test_any_text_can_be_audited(question, criteria, market):
    assert set(audit(question, criteria, market, f"Yes if {market}")) <= {
        "restates_market",
        "asks_price",
    }


def test_no_louvre_crux_is_flagged(shared):
    [market] = rows(shared / "tapes/louvre/markets.jsonl")
    cruxes = rows(shared / "tapes/louvre/cruxes.jsonl")
    asked = market["question"], market["description"]
    flags = [audit(c["question"], c["resolution_criteria"], *asked) for c in cruxes]
    assert flags == [[]] * 8


def test_every_real_market_restates_itself(shared):
    for market in rows(shared / "tapes/ukraine-2026/markets.jsonl"):
        assert audit(market["question"], "", market["question"]) == ["restates_market"]


def test_no_shared_case_is_flagged_against_any_real_market(shared):
    markets = [market["question"] for market in rows(shared / "tapes/ukraine-2026/markets.jsonl")]
    for case in rows(shared / "cases/resolver.jsonl"):
        assert not audit(case["question"], case["resolution_criteria"], markets[0])
        assert not any(audit(case["question"], "", market) for market in markets)
