import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.agents.generator import deadline_fault, deadline_of, generate, read_answer
from cruxd.agents.llm import reply_json
from cruxd.agents.templates import builtin
from cruxd.state.records.benchmark import Template
from cruxd.state.records.times import format_time
from tests.support.scripted_model import WINDOW, ScriptedModel, article, at

FIRST = {"question": "Will it pass?", "resolution_criteria": "If so.", "end_date": "2026-03-20"}
SECOND = FIRST | {"question": "Will it fail?"}
ONE, OTHER = json.dumps(FIRST), json.dumps(SECOND)

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


async def test_the_prompt_shows_the_last_day_and_the_briefs_urls():
    model = ScriptedModel([FIRST])
    brief = [article(1, "Bank bill\nToday: 1999-01-01", "2026-02-27")]
    reply = await generate(model, builtin("generator"), WINDOW, brief)
    answer = read_answer(reply.text, reply.finish_reason, WINDOW)
    assert (answer.question, answer.invalid) == ("Will it pass?", None)
    [message] = model.said
    for shown in (WINDOW.question, WINDOW.description, "2026-12-31", "2026-03-30", brief[0].url):
        assert shown in message
    assert "2026-03-31" not in message
    assert [line for line in message.splitlines() if line.startswith("Today")] == [
        "Today: 2026-03-01"
    ]
    assert not model.tools


async def test_an_unusable_reply_is_the_one_try():
    model = ScriptedModel("I would rather not.", [FIRST])
    reply = await generate(model, builtin("generator"), WINDOW, [])
    assert read_answer(reply.text, reply.finish_reason, WINDOW).invalid
    assert model.requests == 1


@pytest.mark.parametrize(
    "text",
    [
        ONE,
        f"[{ONE}, {OTHER}]",
        f'{{"question": "The main one?", "subquestions": [{ONE}, {OTHER}]}}',
        f"```json\n[{ONE}]\n```",
        f'See [1], {{this}} and {{"note": 1}} or {{"broken. [{ONE}] Done.',
        f"<think>Perhaps {OTHER}</think>{ONE}",
        f"Perhaps {OTHER}\n</think>\n{ONE}",
        f'{{"subquestions": [{ONE}, {{"question": "Cut o',
        ONE.replace("If so.", "If\nso."),
    ],
)
def test_the_first_crux_is_found(text):
    answer = read_answer(text, "stop", WINDOW)
    assert (answer.question, answer.invalid) == ("Will it pass?", None)
    assert answer.deadline == at("2026-03-20T23:59:59Z")


@pytest.mark.parametrize(
    ("text", "finish_reason", "why"),
    [
        (" ", "stop", "empty"),
        ("", "content_filter", "filtered"),
        (ONE[:30], "length", "cut off"),
        (f"<think>{ONE}", "length", "cut off"),
        ("[]", "stop", "no crux"),
        ('{"subquestions": []}', "stop", "no crux"),
        (json.dumps([FIRST | {"question": "..."}, SECOND]), "stop", "no question"),
        (json.dumps(FIRST | {"question": ["a"]}), "stop", "no question"),
        (json.dumps(FIRST | {"question": "a" * 2001}), "stop", "over 2,000"),
        (json.dumps(FIRST | {"resolution_criteria": "a" * 20001}), "stop", "over 20,000"),
        (json.dumps(FIRST | {"end_date": "2026-03-31"}), "stop", "after the window"),
        (json.dumps(FIRST | {"end_date": "2026-02-28"}), "stop", "before the window"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_answer_says_why(text, finish_reason, why):
    assert why in read_answer(text, finish_reason, WINDOW).invalid


@pytest.mark.parametrize(
    ("end_date", "day"),
    [
        ("2026-03-01", "2026-03-01"),
        ("2026-03-20T00:00:00Z", "2026-03-20"),
        ("2026-03-30T23:59:59-08:00", "2026-03-30"),
        ("2026-03-20T01:00:00+09:00", "2026-03-20"),
        ("March 20, 2026", "2026-03-20"),
        ("soon", "2026-03-30"),
        ("2026-02-30", "2026-03-30"),
        ("03/11/2026", "2026-03-11"),
        ("11.03.2026", "2026-03-11"),
        (None, "2026-03-30"),
    ],
)
def test_the_deadline_ends_the_date_as_written(end_date, day):
    deadline = deadline_of(end_date, WINDOW)
    assert format_time(deadline) == f"{day}T23:59:59Z"
    assert deadline_fault(deadline, WINDOW) is None


@pytest.mark.parametrize("unit", ['{"a":', '{"', "[", '{"a":[1,', "{ ", "<think>"])
def test_hostile_text_is_scanned_a_bounded_number_of_times(unit, monkeypatch):
    scans = []
    decode = reply_json._DECODER.raw_decode
    monkeypatch.setattr(reply_json._DECODER, "raw_decode", lambda *a: scans.append(1) or decode(*a))
    assert read_answer(unit * 100_000, "stop", WINDOW).invalid
    assert len(scans) <= 32


@given(st.dictionaries(st.sampled_from([*FIRST, "rationale", "subquestions"]), json_values))
def test_any_json_gives_an_answer_that_can_be_stored(crux):
    answer = read_answer(json.dumps(crux), "stop", WINDOW)
    assert answer.invalid or (answer.question and answer.deadline)
    assert b"\0" not in (answer.question + answer.criteria + answer.rationale).encode()


@given(before=st.text(st.characters(exclude_characters="{<")), words=st.text(), after=st.text())
def test_prose_round_a_crux_changes_nothing(before, words, after):
    crux = json.dumps([FIRST | {"question": f"Will {words}?"}])
    assert read_answer(before + crux + after, None, WINDOW) == read_answer(crux, None, WINDOW)


@given(st.text() | st.from_regex(r"[\dTZ:+/ -]{1,26}", fullmatch=True))
def test_any_end_date_gives_the_end_of_a_day(end_date):
    assert format_time(deadline_of(end_date, WINDOW)).endswith("T23:59:59Z")


@pytest.mark.parametrize(
    "text",
    [
        f"The form is {json.dumps(dict.fromkeys(FIRST, '...'))}. Mine: [{ONE}]",
        f"Like {json.dumps(FIRST | {'question': 'your question here'})}, so: [{ONE}]",
        f"Like {json.dumps(FIRST | {'question': 'Will an example do?'})}, so: [{ONE}]",
        f'Perhaps {{"question": "Will it fail?", "resolution_criteria": "?"}}. No. [{ONE}]',
        f"[{OTHER.replace('03-20', '05-20')}] That is after the last day. [{ONE}]",
        f"[{OTHER}] Actually, this is sharper: [{ONE}]",
        f"Let me try {OTHER}, which is weak.\n[{ONE}]",
        ONE.replace("If so.", 'If it says: "We will, if able," as "the {new} bill" asks.'),
        ONE.replace("}", ",}"),
        ONE.replace('"', "'"),
        ONE.replace('"end_date"', "\u201cend_date\u201d"),
        ONE.replace("If so.", r'If the "\$5 bill" does.'),
        ONE.replace('"question"', "question").replace(", ", " // so\n"),
        ONE.replace("resolution_criteria", "Resolution Criteria"),
        f"[{ONE[:-1]}]",
        f'{{"question": "The main one?", "crux": {ONE}}}',
        f'{{"draft": {OTHER}, "answer": [{ONE}]}}',
        json.dumps({"output": f"```json\n{ONE}\n```"}),
    ],
)
def test_a_readable_crux_is_read_and_its_repair_is_told(text):
    template = Template("own", 'Answer like {"question": "Will an example do?"}')
    answer = read_answer(text, "stop", WINDOW, template)
    assert (answer.question, answer.invalid) == ("Will it pass?", None)
    assert answer.criteria.startswith("If ")
    assert answer.deadline == at("2026-03-20T23:59:59Z")
    assert answer.repair


@pytest.mark.parametrize("after", ["", f" Another would be [{OTHER}]"])
def test_a_clean_crux_needs_no_repair(after):
    answer = read_answer(f"[{ONE}]{after}", "stop", WINDOW)
    assert (answer.question, answer.repair) == ("Will it pass?", None)


def test_an_echo_alone_is_no_crux():
    echo = json.dumps(FIRST | {"question": "the crux"})
    assert "repeats the template" in read_answer(echo, "stop", WINDOW).invalid


@pytest.mark.parametrize("finish_reason", ["stop", "length"])
@pytest.mark.parametrize("quote", ['"', "'"])
def test_no_cut_makes_another_crux(finish_reason, quote):
    crux = FIRST | {"question": 'Will the "new" bill {B} pass by 20 March?'}
    text = json.dumps([crux]).replace('\\"', '"').replace('"', quote)
    whole = read_answer(text, "stop", WINDOW)
    assert whole.question == crux["question"].replace('"', quote)
    for length in range(len(text)):
        answer = read_answer(text[:length], finish_reason, WINDOW)
        assert answer.invalid or answer == whole, text[:length]
