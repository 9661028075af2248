import pytest

from metacortex.settings import Settings
from scripts.reference import FILES, ROOT


@pytest.mark.parametrize("path", FILES)
def test_a_generated_file_matches_the_code(path):
    assert (ROOT / path).read_text(encoding="utf-8") == FILES[path](), "Run scripts/generate."


def test_every_setting_is_described():
    assert [name for name, field in Settings.model_fields.items() if not field.description] == []
