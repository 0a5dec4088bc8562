"""The Python side of runtime/ranks.h: naming a group of ranks, and leaving it."""

from __future__ import annotations

import atexit
import sys
from typing import Protocol

from . import _runtime


class Communicator(Protocol):
    """mpi4py's Intracomm, which is not imported here because that would start MPI."""

    def py2f(self) -> int: ...
    def Is_inter(self) -> bool: ...


def handle_of(comm: Communicator | None) -> int | None:
    """The handle that the native module takes for a `comm` argument."""
    if comm is None:
        return None
    if not hasattr(comm, "Is_inter"):
        raise TypeError(f"comm must be a communicator of mpi4py, not {type(comm).__name__}")
    if not comm or comm.Is_inter():
        raise ValueError("comm must be an intracommunicator that this rank belongs to")
    return comm.py2f()


def leave_at_exit() -> None:
    # Python sets sys.last_value when it prints an uncaught exception. mpi4py ends MPI after atexit.
    atexit.register(lambda: _runtime.leave_ranks(hasattr(sys, "last_value")))
