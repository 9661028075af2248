"""The console as the cloud serves it: under functions-framework, on Firestore."""

import httpx2

from tests.support._console import csrf_of
from tests.support.function import running_function
from tests.support.world import ADMIN_TOKEN


def test_the_function_signs_in_takes_an_upload_and_gives_a_download(
    tmp_path, emulator, firestore_project, local_embedder
):
    variables = {
        "MCP_ADMIN_TOKEN": ADMIN_TOKEN,
        "FIRESTORE_EMULATOR_HOST": emulator,
        "GOOGLE_CLOUD_PROJECT": firestore_project,
        "METACORTEX_EMBEDDER": "local",
        "METACORTEX_CHAT": "none",
    }
    with (
        running_function(tmp_path / "function.log", **variables) as function,
        httpx2.Client(
            base_url=f"{function.url}/console/", follow_redirects=True, timeout=120
        ) as http,
    ):
        welcome = http.post("sign-in", data={"csrf": csrf_of(http.get("")), "token": ADMIN_TOKEN})
        form = {"csrf": csrf_of(welcome), "step": "import", "format": "csv"}
        sheet = {"file": ("garden.csv", b"text\nLeeks like frost\n")}
        assert "Imported" in http.post("import", data=form, files=sheet).text
        assert "Leeks like frost" in http.get("").text
        assert "Leeks like frost" in http.post("export", data=form).text
        assert "--accent" in http.get("static/base.css").text
