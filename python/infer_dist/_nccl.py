"""Loads the NCCL that pip installed with PyTorch, if there is one. It must be imported before the engine.

A process has only one libnccl.so.2. If the engine brought in the system's, which may be older, a later
`import torch` would fail.
"""

import ctypes
import importlib.util
from pathlib import Path

_package = importlib.util.find_spec("nvidia")
for _folder in (_package and _package.submodule_search_locations) or []:
    if (_library := Path(_folder, "nccl/lib/libnccl.so.2")).exists():
        ctypes.CDLL(str(_library))
        break
