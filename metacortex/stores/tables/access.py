"""Issued tokens."""

from metacortex.stores.shapes import Table, shape

# By prefix. A token has to be found before its space is known, so one table serves them all.
TOKENS = Table("tokens", shapes=(shape("space"),), everywhere=True, ttl="drop_at")

# A row for each space, which issuing and revoking both change, so that neither misses the other.
TOKEN_GUARDS = Table("token_guards", everywhere=True)

TABLES = (TOKENS, TOKEN_GUARDS)
