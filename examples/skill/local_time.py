"""A skill is a function. Its signature gives the arguments, and the model reads its docstring."""

from datetime import datetime
from zoneinfo import ZoneInfo


def local_time(zone: str = "UTC") -> dict[str, str]:
    """The date and time now in an IANA time zone, such as Europe/Lisbon."""
    now = datetime.now(ZoneInfo(zone))
    return {"time": now.isoformat(timespec="minutes"), "weekday": now.strftime("%A")}
