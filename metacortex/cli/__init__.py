"""The `metacortex` command."""

import sys


def main() -> int:
    # A hook runs before every prompt and must never fail, so it skips the parser and its imports.
    if sys.argv[1:2] == ["hook"] and sys.argv[2:] not in (["--help"], ["-h"]):
        from metacortex.integrations.hook import run_hook

        return run_hook(sys.argv[2:])
    from metacortex import process
    from metacortex.cli.app import run

    process.tune()
    return run()
