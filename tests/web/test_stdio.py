import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

from tests.support.servers import METACORTEX

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


def line(id, method, **params):
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    return json.dumps(message | ({} if id is None else {"id": id})).encode() + b"\n"


OPENING = line(1, "initialize", **HELLO) + line(None, "notifications/initialized")


@asynccontextmanager
async def connected(command=(*METACORTEX, "stdio"), mode="auto", **variables):
    server = StdioServerParameters(
        command=command[0], args=list(command[1:]), env=os.environ | variables
    )
    async with Client(server, mode=mode) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return result.structured_content

        yield call


def test_two_processes_write_to_one_store_and_each_finds_the_others_texts(local_embedder):
    async def main():
        async with connected() as first, connected(mode="legacy") as second:

            async def fill(call, shelf):
                for n in range(50):
                    await call("remember_context", content=f"Crate {shelf}{n} is sealed.")

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(fill, first, "north")
                tasks.start_soon(fill, second, "south")
            for call, other in ((first, "south49"), (second, "north49")):
                assert (await call("memory_stats"))["total"] == 100
                found = await call("search_context", query=other)
                assert other in found["matches"][0]["summary"]

    anyio.run(main)


def test_a_model_that_never_loads_holds_up_neither_the_opening_nor_the_exit():
    script = (
        "import threading, metacortex.models.local as local, metacortex.cli as cli\n"
        "def never(*_):\n"
        "    print('loading', flush=True); threading.Event().wait()\n"
        "local.locate = never\n"
        "import metacortex.web.stdio as stdio; stdio.FINISH_SECONDS = 0.1\n"
        "cli.main()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script, "stdio"], **pipes) as process:
        try:
            process.stdin.write(OPENING)
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["result"]["serverInfo"]
            assert process.stderr.readline() == b"loading\n"
            stuck = line(2, "tools/call", name="remember_context", arguments={"content": "Oak."})
            rest, _ = process.communicate(stuck + line(3, "tools/list"), timeout=30)
        finally:
            process.kill()
    answers = {answer["id"]: answer for answer in map(json.loads, rest.splitlines())}
    assert answers[3]["result"]["tools"]
    assert process.returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM.")
def test_sigterm_lets_a_call_in_flight_finish(local_embedder):
    script = (
        "import metacortex.web.stdio as stdio, metacortex.cli as cli\n"
        "stdio.FINISH_SECONDS = 60; cli.main()"
    )
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script, "stdio"], **pipes) as process:
        try:
            # The write waits for the model, so the answer to the ping shows that it is in flight.
            write = line(2, "tools/call", name="remember_context", arguments={"content": "Oak."})
            process.stdin.write(OPENING + write + line(3, "ping"))
            process.stdin.flush()
            answers = [process.stdout.readline() for _ in range(2)]
            process.terminate()
            assert process.wait(60) == 0
            assert b"created" in b"".join(answers) + process.stdout.read()
        finally:
            process.kill()


def test_piped_requests_are_answered_and_a_projects_env_file_is_ignored(home):
    Path(".env").write_text("METACORTEX_STORE=nonsense\n")
    requests = OPENING + b"not json\n" + line(2, "tools/call", name="memory_stats", arguments={})
    done = subprocess.run([*METACORTEX, "stdio"], input=requests, capture_output=True, timeout=60)
    answers = {answer["id"]: answer for answer in map(json.loads, done.stdout.splitlines())}
    assert answers[2]["result"]["structuredContent"]["total"] == 0
    assert done.returncode == 0


def test_the_command_that_connect_writes_starts_from_any_folder_under_any_code_page(
    shell, tmp_path, monkeypatch
):
    folder = tmp_path / "Мои файлы"
    folder.mkdir()
    (folder / "python env").symlink_to(sys.prefix, target_is_directory=True)
    python = folder / "python env" / Path(sys.executable).relative_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(python))
    shell("connect", "cursor", "--file", "mcp.json", METACORTEX_HOME=str(folder / "память"))
    entry = json.loads(Path("mcp.json").read_text("cp1251"))["mcpServers"]["metacortex"]
    assert entry["command"] == str(python)
    Path("click.py").write_text("raise SystemExit('a project file was imported')")

    async def main():
        command = [entry["command"], *entry["args"]]
        async with connected(command, PYTHONIOENCODING="cp1251", **entry["env"]) as call:
            id = (await call("remember_context", content="Ёлка 🎄"))["item"]["id"]
            assert (await call("fetch_context", id=id))["item"]["content"] == "Ёлка 🎄"

    anyio.run(main)
    assert (folder / "память" / "memory.db").exists()
