"""A formula as a graph, and all that is derived from it. Nothing here knows a function."""
