"""How good a match must be to be used unasked. It stands alone so that hooks can import it."""

RELEVANT = 0.35
