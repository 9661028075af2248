import json
import sys
import tomllib
from pathlib import Path

import pytest

from metacortex.assistant import skills
from metacortex.models.base import Message, ToolCall
from tests.support._talk import ask, assistant, ingest

EXAMPLE = Path(__file__).parents[2] / "examples" / "skill"
OTHERS = "import threading\nfreed = threading.Event()\ndef hang():\n    freed.wait(60)\n"


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """The example's entry points and three more, in the files that pip would write."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    points = project["entry-points"][skills.ENTRY_POINT]
    points |= {"hang": "others:hang", "broken": "others:absent", "memory_stats": "others:hang"}
    record = tmp_path / "site" / "local_time-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: local-time\nVersion: 1.0\n")
    lines = [f"[{skills.ENTRY_POINT}]", *(f"{name} = {to}" for name, to in points.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))
    (record.parent / "others.py").write_text(OTHERS)
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.syspath_prepend(EXAMPLE)
    yield
    if others := sys.modules.pop("others", None):
        others.freed.set()
    skills._load.cache_clear()


def outputs(world, name, *arguments, **variables):
    calls = [ToolCall(str(number), name, each) for number, each in enumerate(arguments)]
    chat = assistant(world, Message("assistant", calls=calls), "Done.", **variables)
    assert ask(world, "Go.") == "Done."
    return chat.prompts, [result.output for result in chat.prompts[1].messages[-1].results]


def test_an_installed_skill_is_off_until_it_is_named_for_the_profile(laptop):
    for variables in ({}, {"METACORTEX_SKILLS": "local_time", "METACORTEX_SKILL_PROFILES": "chat"}):
        prompts, (output,) = outputs(laptop, "local_time", {}, **variables)
        assert "local_time" not in [tool.name for tool in prompts[0].tools]
        assert "error" in output


def test_a_skills_result_and_its_errors_go_back_to_the_model(laptop):
    given = ({"zone": "UTC"}, {"zone": "Nowhere/Walnut"}, {"zon": "UTC"})
    prompts, (good, raised, wrong) = outputs(
        laptop, "local_time", *given, METACORTEX_SKILLS="local_time"
    )
    assert prompts[0].tools[-1].parameters["properties"]["zone"]["type"] == "string"
    assert good["result"]["time"].endswith("+00:00")
    assert "Nowhere/Walnut" in raised["error"]
    assert "Did you mean `zone`?" in wrong["error"]
    assert "Walnut" not in laptop.dump()


def test_a_skill_that_hangs_leaves_time_for_the_answer(laptop, monkeypatch):
    monkeypatch.setattr("metacortex.assistant.loop._TOOL_SHARE", 0.01)
    prompts, (output,) = outputs(
        laptop, "hang", {}, METACORTEX_SKILLS="hang", METACORTEX_ASSISTANT_SECONDS=20
    )
    assert "in time" in output["error"]
    assert not prompts[1].may_call
    assert prompts[0].timeout <= 20


@pytest.mark.parametrize("name", ["absent", "broken", "memory_stats"])
def test_a_skill_that_cannot_be_used_is_named_at_ingest(laptop, name):
    assistant(laptop, "Hello.", METACORTEX_SKILLS=name)
    message = json.dumps(ingest(laptop, "Hello").json)
    assert "METACORTEX_SKILLS" in message
    assert name in message
