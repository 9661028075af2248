import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metacortex.domain.errors import InvalidInput
from metacortex.integrations.connect.json_file import JsonFile
from metacortex.integrations.connect.toml_file import TomlFile

AT = ("servers", "metacortex")
ENTRY = {"command": "D:\\Мои файлы\\python.exe", "args": ["stdio"], "env": {"A": "🎄"}}


@pytest.mark.parametrize(
    "text",
    [
        '{\n  "servers": {}\n}\n',
        '{"servers":{"a":1},"url":"http://x/*y*/"}',
        '// mine\r\n{\r\n\t"servers": {\r\n\t\t"a": {"b": 1.50}, // why\r\n\t},\r\n}',
        '{\n    "servers": {\n        "a": 1 // why, }\n        /* "b": 2 */\n    }\n}',
        '{\n  "servers": {\n    // none yet\n  }\n}',
        '{"servers": {"old": 1}, "servers": {"a": 1 /* , */ ,}}',
    ],
)
def test_adding_to_json_and_removing_again_gives_back_every_character(text):
    file = JsonFile(text)
    file.set(AT, ENTRY)
    assert JsonFile(file.text).get(AT) == ENTRY
    assert ("\r\n" in text) == ("\n" in file.text and "\n" not in file.text.replace("\r\n", ""))
    file.remove(AT)
    assert file.text == text


_GAPS = st.sampled_from(["", " ", "\n  ", " // note\n", "/* note */", "\r\n\t// note\r\n\t"])


@settings(max_examples=200)
@given(st.lists(_GAPS, min_size=10, max_size=10), st.booleans(), st.sampled_from("abc"))
def test_json_edits_keep_the_other_members_and_comments_in_any_layout(gaps, has_comma, gone):
    text = '{{{}"a": 1{},{}"b": [2]{},{}"c": {{}}{}'.format(*gaps)
    text += f"{',' * has_comma}{gaps[6]}}}{gaps[7]}"
    file = JsonFile(text)
    file.remove([gone])
    file.set(["d"], ENTRY)
    expected = {"a": 1, "b": [2], "c": {}, "d": ENTRY}
    del expected[gone]
    assert JsonFile(file.text).get([]) == expected
    assert file.text.count("note") == text.count("note")
    if "note" not in text and not has_comma:
        assert json.loads(file.text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n "a": 1\n "b": 2}', "line 3, column 2 should have a comma"),
        ('{"a": "C:\\Users"}', "backslash"),
        ("{“a”: 1}", "straight double quotes"),
        ('{"a": 1', "line 1"),
        ("[]", "one object"),
        ('{"servers": []}', "`servers` should be an object"),
        ('{"a":' + "[" * 5000, "nested"),
    ],
)
def test_broken_json_is_refused_with_the_cause(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        JsonFile(text).set(AT, ENTRY)


@pytest.mark.parametrize(
    "text",
    [
        "",
        '# mine\r\nmodel = "o" # why\r\n',
        '[servers.a]\ncommand = "a"\n\n# trusted\n[projects."/x"]\ntrust = nan\n',
        '[servers.a]\nx = 1\n[other]\ny = """\n[servers.metacortex]\n"""\n[servers.b]\nx = 2\n',
        "[servers]\na = { x = 1 }\n",
        "servers.a.x = 1\n",
        "a = 1\r\nb = 2\n",
    ],
)
def test_adding_to_toml_and_removing_again_gives_back_every_character(text):
    file = TomlFile(text)
    file.set(AT, ENTRY)
    assert tomllib.loads(file.text)["servers"]["metacortex"] == ENTRY
    file = TomlFile(file.text)
    file.remove(AT)
    assert file.text == text


def test_an_inline_table_of_servers_gets_an_inline_entry():
    file = TomlFile("servers = { a = { x = 1 } } # mine\n")
    file.set(AT, ENTRY)
    assert tomllib.loads(file.text)["servers"] == {"a": {"x": 1}, "metacortex": ENTRY}
    assert "# mine" in file.text


def test_removing_a_toml_table_keeps_the_comment_of_the_next():
    ours = '[servers.metacortex]\nx = 1\n\n[servers.metacortex.env]\nA = "b"\n'
    file = TomlFile(f"a = 1\n\n{ours}\n# about b\n[servers.b]\nx = 2\n")
    file.remove(AT)
    assert file.text == "a = 1\n\n# about b\n[servers.b]\nx = 2\n"
