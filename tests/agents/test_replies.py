"""Replies as models really write them, read for each role."""

import json

import pytest

from cruxd.agents.forecaster import read_probabilities
from cruxd.agents.generator import read_answer
from cruxd.agents.llm.chat import Reply
from cruxd.agents.llm.reply_json import UNWRAPPED, json_objects
from cruxd.agents.replies import FailedCheck, last_answer, read_object, repair_of
from cruxd.agents.templates import builtin
from tests.support.scripted_model import WINDOW

MARKUPS = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("<Thinking>", "</Thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning effort='low'>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("<longcat_think>", "</longcat_think>"),
    ("<|think|>", "<|end|><|begin|>assistant<|content|>"),
    ("[THINK]", "[/THINK]"),
    ("```thinking\n", "\n```\n"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("Here is my thought process:", "Here is my response:"),
]
DRAFT = json.dumps({"question": "Will it snow?", "resolution_criteria": "a", "probability": 0.9})
FINAL = json.dumps({"question": "Will it rain?", "resolution_criteria": "b", "probability": 0.2})


def read_both(text, finish_reason="stop"):
    return (
        read_answer(text, finish_reason, WINDOW).question or None,
        read_probabilities(Reply(text, finish_reason=finish_reason)).probability,
    )


@pytest.mark.parametrize(("opening", "closing"), MARKUPS)
def test_reasoning_is_never_the_answer(opening, closing):
    thought = f'{opening}Maybe {DRAFT} or {{"question": "Will it'
    assert read_both(f"{thought}{closing}{FINAL}") == ("Will it rain?", 0.2)
    assert read_both(f"{thought}{closing}So: {FINAL} since", "length") == ("Will it rain?", 0.2)
    assert read_both(f"{thought}{closing}I cannot say.") == (None, None)
    assert read_both(f"{opening}Maybe {DRAFT}", "length") == (None, None)
    if opening:
        assert read_both(thought) == (None, None)


def test_reasoning_after_the_answer_or_nested_is_not_the_answer():
    assert read_both(f"{FINAL}\n<reflection>{DRAFT}</reflection>") == ("Will it rain?", 0.2)
    assert read_both(f"<think><draft>a</draft>{DRAFT}", "length") == (None, None)


def test_markup_inside_an_answer_is_its_text():
    question = "Will <think> and </think> go?"
    assert read_both(FINAL.replace("Will it rain?", question)) == (question, 0.2)


def test_an_answer_that_was_being_replaced_at_the_cut_is_none():
    assert read_both(f"{DRAFT} No, rather {FINAL[:30]}", "length") == (None, None)


@pytest.mark.parametrize(
    ("text", "probability"),
    [
        ("{'rationale': 'It's close.', 'probability': .40,}", 0.4),
        ('{"forecast": {"Probability": 0.4}}', 0.4),
        ('{"probability": 0.4, "cases": [{"probability": 0.9}]}', 0.4),
        ('{"probability": 1%}', None),
        ('{"probability": 0.3 to 0.5}', None),
        ('{"probability": 0.4', None),
        ('{"probability": 0.9} or rather {"probability": 0.5%}', None),
        ('{"cases": [{"probability": 0.9}, {"probability": 0.1}]}', None),
        ('{"base_rate": {"probability": 0.1}, "mine": 0.4}', None),
    ],
)
def test_a_repair_never_guesses_a_number(text, probability):
    assert read_probabilities(Reply(text)).probability == probability


@pytest.mark.parametrize(
    ("role", "answer"),
    [
        ("resolver", {"decision": "not_yet"}),
        ("screener", {"may_settle": [1]}),
        ("verifier", {"rulings": [{"number": 1, "rule": "no_deadline"}]}),
    ],
)
def test_an_echoed_template_is_not_a_judges_answer(role, answer):
    prompt = builtin(role).text
    assert last_answer(Reply(prompt), answer) is None
    assert last_answer(Reply(f"{json.dumps(answer)}\n{prompt}"), answer).value == answer


def test_a_judges_repair_is_told():
    reply = Reply('{"result": {"rating": 3,}}')
    assert read_object(reply, "rating", dict) == {"rating": 3}
    assert repair_of(reply) == "mended the JSON, took the answer out of a wrapper"
    assert repair_of(Reply('<think>So.</think>{"rating": 3}')) is None


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "search_news", "parameters": {"query": "dam"}}',
        "<tool_call><function=search_news><parameter=query>dam",
        '[TOOL_CALLS]search_news[ARGS]{"query": "dam"}',
    ],
)
def test_a_tool_call_written_as_text_is_named(text):
    with pytest.raises(FailedCheck, match="tool-call parser"):
        read_object(Reply(text), "decision", dict)
    assert "tool-call parser" in read_probabilities(Reply(text)).failure


def test_an_answer_that_was_encoded_twice():
    (found,) = json_objects(json.dumps(json.dumps([{"question": "Q?"}])))
    assert (found.value, found.repairs) == ({"question": "Q?"}, (UNWRAPPED,))
