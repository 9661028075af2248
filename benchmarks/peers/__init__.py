"""The memory servers that MetaCortex is measured against."""
