"""One reader for each format. `detect` chooses among them by content."""
