"""Turns the bytes of a file that a user saved into text."""

import logging
import re
from pathlib import Path

from cruxd.state.records.errors import UserError

MAX_BYTES = 2**20

# It warns of an empty or binary file, which each reader reports in its own words.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def as_text(content: bytes) -> str:
    """Reads UTF-8, UTF-16 or Windows-1252, and ends every line in a plain newline."""
    from bs4 import UnicodeDammit  # slow to import, and many commands read no file

    # The encodings are named, since statistical detectors misread short files.
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    return re.sub(r"\r\n?", "\n", text or "")


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Reads a small text file, as any editor saves it."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) <= max_bytes:
            return as_text(content)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path") from None
    raise UserError(f"{path} is over the limit of {max_bytes:,} bytes; is it the right file?")
