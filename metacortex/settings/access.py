"""Settings of issued tokens and their rates."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from metacortex.settings.fields import Group


def _off_as_zero(value: object) -> object:
    return 0 if isinstance(value, str) and value.lower() == "off" else value


class AccessSettings(Group):
    metacortex_rate_limit: Annotated[int, BeforeValidator(_off_as_zero)] = Field(
        6_000,
        ge=0,
        description="Requests a minute for each credential, on each instance. `0` or `off` "
        "switches the limit off. It never applies to the admin token.",
    )
