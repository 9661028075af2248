"""Moving memories in and out: importers, exports and migration."""
