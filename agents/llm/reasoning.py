"""The markup with which each family of models sets its reasoning apart from its answer.

A server with no reasoning parser leaves it in the text. Some put the opening mark in the prompt,
so that only the closing one comes back.
"""

import re

_NAME = (
    r"(?:\w+:|(?!no_|start_|begin_|end_)[a-z]+_(?=think))?"  # a maker's prefix
    r"(?:think(?:ing)?|thoughts?|reason(?:ing)?|reflection|analysis|scratch_?pad"
    r"|inner_monologue|draft)(?:_process)?"
)
_SOLAR_ANSWER = r"<\|content\|>"  # it closes no tag, but begins another message
# Each opening mark, with the closing mark that ends it.
_PAIRS = (
    (rf"<\|?{_NAME}\|?(?: [^<>\n]{{0,80}})?>", rf"<(?:/\|?|\|/){_NAME}\|?>|{_SOLAR_ANSWER}"),
    (rf"\[{_NAME}\]", rf"\[/{_NAME}\]"),  # Mistral
    (rf"```{_NAME}\n", r"(?<=\n)```(?=\n)"),
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|(?:begin_of_thought|start_thinking)\|>", r"<\|end_(?:of_thought|thinking)\|>"),
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    ("<unused94>", "<unused95>"),  # MedGemma
    # gpt-oss, with its special tokens and with them stripped
    (r"<\|channel\|>analysis|\A\s*analysis(?=(?-i:[A-Z]))", r"<\|channel\|>final|assistantfinal"),
    (r"\A\s*Here is my thought process:", "Here is my response:"),  # Granite
    (r"\A\s*Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
    (r"\A\s*Thinking\.\.\.\n", r"\.\.\.done thinking\."),  # Ollama
)
OPENING = re.compile("|".join(opening for opening, _ in _PAIRS), re.IGNORECASE)
# A fence ends any block of code, so by itself it is no sign of reasoning.
CLOSING = re.compile("|".join(end for _, end in _PAIRS if "```" not in end), re.IGNORECASE)
_ENDS = [(re.compile(a, re.IGNORECASE), re.compile(b, re.IGNORECASE)) for a, b in _PAIRS]


def end_of_reasoning(text: str, opening: str, start: int) -> int | None:
    """Where the reasoning that `opening` began at `start` ends, or None if it never does."""
    closing = next((end for begin, end in _ENDS if begin.fullmatch(opening)), CLOSING)
    name = re.sub(r"\W", "", opening.split()[0]).lower() if closing is _ENDS[0][1] else ""
    for end in closing.finditer(text, start):
        # </draft> does not end <think>
        if "/" not in end[0] or name in re.sub(r"\W", "", end[0]).lower():
            return end.end()
    return None
