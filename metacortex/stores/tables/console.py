"""The console's signed-in browsers and one-time links. Ids are hashes of their secrets."""

from metacortex.stores.shapes import Table

SIGN_INS = Table("sign_ins", everywhere=True, ttl="expires_at")

TABLES = (SIGN_INS,)
