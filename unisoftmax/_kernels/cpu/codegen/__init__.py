"""From a graph to the LLVM code of one kernel."""
