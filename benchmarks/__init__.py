"""unisoftmax beside its peers and the memory floor: `python -m benchmarks --help`."""
