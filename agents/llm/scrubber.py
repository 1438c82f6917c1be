"""Keeps a model's key out of what is stored and printed."""

import re

from cruxd.state.records.text import storable


class Scrubber:
    """Removes a key that a server has echoed, whether plain or escaped for JSON or a URL."""

    def __init__(self, api_key: str | None) -> None:
        key = api_key or ""
        self._pattern = re.compile("".join(map(_spellings, key))) if len(key) >= 4 else None
        # Local servers take any key, such as "none". A crux may hold that word, and must keep it.
        self._is_word = len(key) < 8 or (key.isalpha() and len(key) < 12)

    def failure(self, text: str) -> str:
        return storable(self._pattern.sub("[key]", text) if self._pattern else text)

    def reply(self, text: str) -> str:
        return storable(text) if self._is_word else self.failure(text)


def _spellings(character: str) -> str:
    if character.isalnum():
        return character
    code = f"{ord(character):02x}"
    return rf"(?:\\*{re.escape(character)}|(?i:\\+u00{code}|%{code}))"
