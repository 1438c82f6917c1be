import pytest

from cruxd.streams.encoding import as_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    ["Zoë", "id;name\n1;Größe ½ ± “€5”\n", "a,1\n" * 300_000 + "Zoë,2\n" + "a,1\n" * 1000],
    ids=["a word", "short", "one accent far down"],
)
def test_a_file_reads_the_same_in_each_encoding(text, encoding):
    assert as_text(text.encode(encoding)) == text


def test_a_replacement_character_that_was_really_written_harms_nothing():
    text = "Erdoğan arrives \ufffd\n"
    assert as_text(text.encode()) == text
