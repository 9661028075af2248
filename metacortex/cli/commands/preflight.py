from typing import Any

import click

from metacortex.cli import cloud_options
from metacortex.cli.output import json_option, say
from metacortex.cloud.target import Target


@click.command()
@cloud_options.deployment
@json_option
def command(as_json: bool, allow_dirty: bool, skip_tests: bool, **options: Any) -> None:
    """Check what `deploy` needs, and change nothing."""
    from metacortex.cli.deploying import Report, check

    check(Target(**options), Report(as_json), changes=not allow_dirty, tests=not skip_tests)
    say("Ready to deploy.", err=as_json)
