"""`rankwise sim` puts this folder on PYTHONPATH, so every Python under it starts here."""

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
        if os.environ.get("RANKWISE_SIM_SOCKET"):
            _load_package()


def _load_package() -> None:
    problem: object = "it is older than 3.10"
    if sys.version_info >= (3, 10):  # noqa: UP036
        try:
            importlib.import_module("rankwise._sim.startup").start()
            return
        except (ImportError, OSError) as error:
            problem = error
    print("rankwise:", sys.executable, "cannot be simulated:", problem, file=sys.stderr, flush=True)
    # A helper of the program may go on, but a rank would wait for those that it should fork.
    if "RANKWISE_FORK_PLAN" in os.environ:
        os._exit(1)


_start()
