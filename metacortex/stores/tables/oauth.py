"""OAuth clients and grants, and the counts that bound what strangers can do."""

from metacortex.stores.shapes import Table, shape

CLIENTS = Table("oauth_clients", everywhere=True, ttl="expires_at")
# One row holds a grant's code and tokens, as hashes, so that deleting it ends them all at once.
GRANTS = Table("oauth_grants", shapes=(shape("space"),), everywhere=True, ttl="expires_at")
ALLOWANCES = Table("allowances", everywhere=True, ttl="expires_at")

TABLES = (CLIENTS, GRANTS, ALLOWANCES)
