"""Judge a softmax, unisoftmax's or anyone's, on each array library."""

from . import backends, oracle, subjects
from .backends import Unavailable
from .runner import run, verify
from .trials.record import Record, Status

__all__ = ["Record", "Status", "Unavailable", "backends", "oracle", "run", "subjects", "verify"]
