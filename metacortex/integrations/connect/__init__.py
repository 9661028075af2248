"""Writing MetaCortex into the settings of AI clients."""
