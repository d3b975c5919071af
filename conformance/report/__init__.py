"""The records of a run, for a terminal, as JSON and as a page."""
