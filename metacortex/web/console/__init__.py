"""The web console: server-rendered pages over the same tools, with the same rights."""
