"""One memory that all of your AI tools share, and that you own."""

from metacortex.domain.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    MetaCortexError,
    Misconfigured,
    NotFound,
    RateLimited,
    TooLarge,
    Unauthenticated,
    Unavailable,
)
from metacortex.version import __version__

__all__ = [
    "Client",
    "Conflict",
    "Forbidden",
    "InvalidInput",
    "MetaCortexError",
    "Misconfigured",
    "NotFound",
    "RateLimited",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "__version__",
]

TYPE_CHECKING = False  # The hook would pay for importing `typing`.
if TYPE_CHECKING:
    from metacortex.client.typed import Client
else:

    def __getattr__(name: str) -> object:
        """Every command imports this package, so the client's libraries load only on use."""
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from metacortex.client.typed import Client

        return Client
