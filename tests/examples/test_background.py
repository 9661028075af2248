import configparser
import plistlib
import shlex
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "examples" / "background"


def test_both_service_files_parse_and_start_the_server():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(FOLDER / "metacortex.service")
    agent = plistlib.loads((FOLDER / "local.metacortex.plist").read_bytes())
    for line in (unit["Service"]["ExecStart"], agent["ProgramArguments"][-1].removeprefix("exec")):
        program, command, *_ = shlex.split(line)
        assert (Path(program).name, command) == ("metacortex", "serve")
