"""Judge a softmax, unisoftmax's or anyone's, on each array library."""

from . import backends, oracle, subjects
from ._record import Record, Status
from .backends import Unavailable
from .runner import run, verify

__all__ = ["Record", "Status", "Unavailable", "backends", "oracle", "run", "subjects", "verify"]
