"""All that only a real GPU can show, in one command."""
