"""From a call to a kernel running on a team of threads. This is generated code too."""
