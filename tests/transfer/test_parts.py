from hypothesis import given
from hypothesis import strategies as st

from metacortex.domain.limits import CONTENT_CHARS, NAME_CHARS
from metacortex.domain.words import count_words
from metacortex.transfer.parts import split_text
from tests.transfer.samples import read


@given(st.text("ab 。陶\n#.", max_size=200), st.integers(1, 20))
def test_splitting_loses_nothing_and_keeps_to_the_word_limit(text, most):
    parts = list(split_text(text, most))
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(count_words(part) <= most for part in parts)


def test_a_long_note_is_split_at_its_headings():
    found = read("n.md", "# One\n\na b c d e\n\n# Two\n\nf g h", words=8)
    assert found.texts == ["# One\n\na b c d e", "# Two\n\nf g h"]
    assert found.each("headline") == ["One", "One (part 2)"]


def test_text_and_names_past_a_memorys_limits_are_made_to_fit():
    found = read("a.json", [{"text": "x" * (CONTENT_CHARS + 1), "tags": ["t" * 999]}])
    assert sum(map(len, found.texts)) == CONTENT_CHARS + 1
    assert max(map(len, found.texts)) <= CONTENT_CHARS
    assert found.items[0]["tags"] == ["t" * NAME_CHARS]
