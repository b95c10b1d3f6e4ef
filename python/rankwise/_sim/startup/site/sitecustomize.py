"""`rankwise sim` puts this folder on PYTHONPATH, so that every Python it starts comes through here.

That includes old ones, which must be able to parse this file.
"""

import importlib
import os
import sys


def _start() -> None:
    # Links are not resolved: in a build tree the package is one, beside its library.
    folder = os.path.dirname(os.path.abspath(__file__))
    packages = os.path.normpath(os.path.join(folder, "../../../.."))
    sys.path[:] = [packages if path == folder else path for path in sys.path]

    # The user's own, or the distribution's, comes first, as it may say where PyTorch is.
    own = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)
        if sys.version_info < (3, 10):  # noqa: UP036
            sys.stderr.write("rankwise: this Python is not simulated, as it is older than 3.10\n")
        elif os.environ.get("RANKWISE_SIM_SOCKET"):
            importlib.import_module("rankwise._sim.startup").start()


_start()
