"""Kernels generated from the formulas. This layer sees addresses, strides and types only."""


class Unavailable(Exception):
    """No kernel can be had here, for a reason that is no fault: the portable path runs instead."""
