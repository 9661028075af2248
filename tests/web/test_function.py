import json
import os
import subprocess

import httpx2
import pytest

from metacortex.domain.limits import BODY_BYTES
from tests.support.function import FUNCTION, running_function
from tests.support.world import ADMIN_TOKEN, bearer


def test_the_function_serves_from_firestore_with_gemini(
    tmp_path, emulator, firestore_project, firestore_client, model_server, shell
):
    variables = {
        "MCP_ADMIN_TOKEN": ADMIN_TOKEN,
        "FIRESTORE_EMULATOR_HOST": emulator,
        "GOOGLE_CLOUD_PROJECT": firestore_project,
        **{n: v for n, v in model_server.variables("gemini").items() if "GEMINI" in n},
        "MEMORY_COLLECTION": "our_memories",
    }
    log = tmp_path / "function.log"
    with running_function(log, **variables) as function:
        smoke = shell("smoke", MCP_BASE_URL=function.url, MCP_ADMIN_TOKEN=ADMIN_TOKEN)
        assert smoke.exit_code == 0, smoke.output
        large = b" " * (BODY_BYTES + 1)
        refused = httpx2.post(f"{function.url}/mcp", content=large, headers=bearer())
        assert refused.status_code == 413
    (stored,) = (each.to_dict() for each in firestore_client.collection("our_memories").stream())
    assert (len(stored["embedding"]), stored["metadata"]["branch_state"]) == (768, "deprecated")
    lines = [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]
    assert [line.get("tool_name") for line in lines[:2]] == ["remember_context", "search_context"]
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("variables", "named"),
    [({}, "MCP_ADMIN_TOKEN"), ({"K_SERVICE": "f", "METACORTEX_STORE": "sqlite"}, "Cloud Run")],
)
def test_the_function_does_not_start_on_bad_settings(variables, named):
    ended = subprocess.run(FUNCTION, env=os.environ | variables, capture_output=True, timeout=120)
    assert ended.returncode != 0
    assert named in ended.stderr.decode()
