import json

import pytest

from metacortex.domain.errors import Misconfigured
from metacortex.runtime import Runtime
from metacortex.settings import load_settings, parse_settings


def profiles(*changes):
    usual = {"id": "a", "token": "secret-of-a", "allowedTools": ["search_context"]}
    return json.dumps([usual | change for change in changes])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SEARCH_RESULT_LIMIT", "many"),
        ("SEARCH_RESULT_LIMIT", "0"),
        ("DEFAULT_FILTER_STATE", "done"),
        ("METACORTEX_STORE", "postgres"),
        ("METACORTEX_PUBLIC_URL", "example.com"),
        ("GEMINI_EMBEDDING_DIMENSIONS", "3072"),
        ("MEMORY_COLLECTION", "a/b"),
        ("MCP_ALLOWED_TOOLS", "serch_context"),
        ("MCP_ALLOWED_FILTER_STATES", "active,gone"),
        ("MCP_CLIENT_PROFILES_JSON", '[{"token": "secret-of-a"'),
        ("MCP_CLIENT_PROFILES_JSON", profiles({"id": "default"})),
        ("MCP_CLIENT_PROFILES_JSON", profiles({}, {"token": "other"})),
        ("MCP_CLIENT_PROFILES_JSON", profiles({}, {"id": "b"})),
        ("MCP_CLIENT_PROFILES_JSON", profiles({"allowedTools": ["nothing"]})),
        ("MCP_CLIENT_PROFILES_JSON", profiles({"allowedStates": ["wip"]})),
    ],
)
def test_an_invalid_value_names_its_variable_and_no_secret(home, name, value):
    with pytest.raises(Misconfigured, match=name) as refusal:
        Runtime(parse_settings({"METACORTEX_HOME": str(home), name: value}))
    assert "secret-of-a" not in str(refusal.value)


def test_the_environment_comes_before_this_folders_file_and_that_before_the_homes(
    home, tmp_path, monkeypatch
):
    home.mkdir()
    (home / ".env").write_text("SERVICE_NAME=home\nSERVICE_VERSION=home\nMEMORY_COLLECTION=home")
    (tmp_path / ".env").write_text("SERVICE_NAME=here\nSERVICE_VERSION=here")
    monkeypatch.setenv("SERVICE_NAME", "environment")
    settings = load_settings()
    assert (settings.service_name, settings.service_version, settings.memory_collection) == (
        "environment",
        "here",
        "home",
    )
    assert load_settings(working_folder=False).service_version == "home"


def test_a_key_alone_sends_nothing_to_a_provider():
    settings = parse_settings({"GEMINI_API_KEY": "a", "OPENAI_API_KEY": "b"})
    assert (settings.metacortex_embedder, settings.metacortex_chat) == ("local", "none")


def test_a_built_in_profile_can_be_redefined():
    settings = parse_settings({"MCP_CLIENT_PROFILES_JSON": profiles({"id": "chat"})})
    assert settings.profiles()["chat"].tools == {"search_context"}
