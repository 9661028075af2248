"""The commands whole: a stand-in project, with the real app where the function would be."""

import pytest

from metacortex.cli import deploying
from tests.support._google_project import ID
from tests.support.servers import listening
from tests.support.world import ADMIN_TOKEN

DEPLOY = ("deploy", "--project", ID, "--allow-dirty", "--skip-tests")


@pytest.fixture
def function(google, laptop, monkeypatch):
    with listening(laptop) as url:
        monkeypatch.setattr(deploying, "InstalledGcloud", lambda: google)
        monkeypatch.setattr(deploying, "own_url", lambda target, project: url)
        # The public address is checked apart only where it differs from the service's own.
        monkeypatch.setattr("metacortex.cloud.configuration.own_url", lambda target, project: url)
        yield laptop


def test_a_deployment_ends_with_a_smoke_test_and_the_urls_but_no_token(function, shell):
    result = shell(*DEPLOY, MCP_ADMIN_TOKEN=ADMIN_TOKEN)

    assert result.exit_code == 0, result.output
    assert result.output.index("Smoke test") < result.output.index("/clients/chat/mcp")
    assert ADMIN_TOKEN not in result.output
    assert "Nothing needed to change" in shell(*DEPLOY).output


def test_a_failed_smoke_test_fails_the_command_and_names_doctor(function, shell):
    result = shell(*DEPLOY, MCP_ADMIN_TOKEN="not-the-token-that-the-function-has")

    assert result.exit_code == 1
    assert f"metacortex doctor --project {ID}" in result.stderr
    assert "refused its own admin token" in shell("doctor", "--project", ID).output


def test_doctor_looks_at_the_project_and_inside_the_function(function, google, shell):
    assert "it is not deployed" in shell("doctor", "--project", ID).output
    shell(*DEPLOY, MCP_ADMIN_TOKEN=ADMIN_TOKEN)
    changes = list(google.changes)

    result = shell("doctor", "--project", ID)

    assert result.exit_code == 0, result.output
    assert "composite indexes are ready" in result.output
    assert "the store is sound" in result.output
    assert google.changes == changes


def test_preflight_alone_changes_nothing(function, google, shell):
    google.billing = False

    result = shell("preflight", *DEPLOY[1:])

    assert result.exit_code == 1
    assert "gcloud billing projects link" in result.output
    assert google.changes == []


def test_a_dry_run_needs_no_gcloud(shell, tmp_path):
    result = shell("deploy", "--project", ID, "--dry-run", PATH=str(tmp_path))

    assert result.exit_code == 0
    assert {line.split()[0] for line in result.stdout.splitlines()} == {"#", "gcloud", "metacortex"}
