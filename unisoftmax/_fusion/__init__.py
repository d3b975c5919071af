"""Kernels generated from the formulas. This layer sees addresses, strides and types only."""
