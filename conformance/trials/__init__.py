"""One check on one back end: its calls, their judgement, and the record of how it ended."""
