"""infer_dist's engine, for scripts that run alone or as the ranks of an MPI job. docs/python.md is the manual."""

import importlib.util

if importlib.util.find_spec("infer_dist._runtime") is None:
    raise ImportError(
        "only infer_dist_attention is installed, because the engine could not be built here. It needs MPI, HDF5 "
        "and the other libraries in docs/building.md. To see what is missing, run this in the checkout: "
        "pip install -C cmake.define.INFER_DIST_RUNTIME=ON ."
    )

from . import _ranks, _runtime

__all__: list[str] = []
__version__ = _runtime.version

_ranks.leave_at_exit()
