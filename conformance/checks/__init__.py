"""The checks, a module for each topic. Importing a module registers its checks."""

from . import (  # noqa: F401
    accuracy,
    agreement,
    arrays,
    axes,
    errors,
    examples,
    family,
    gradients,
    invariance,
    losses,
    measures,
    options,
    ordinary,
    paths,
    pitfalls,
    programs,
    special,
)
from ._registry import LEVELS, Check, select

__all__ = ["LEVELS", "Check", "select"]
