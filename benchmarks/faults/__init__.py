"""Long runs that try to lose something. `tests/faults` has a quick form; see docs/faults.md."""
