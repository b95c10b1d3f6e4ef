"""`rankwise sim` puts this folder on PYTHONPATH, so every Python under it starts here."""

import importlib
import importlib.util
import os
import sys


def _start() -> None:
    # Links are not resolved: in a build tree the package is one, beside its library.
    folder = os.path.dirname(os.path.abspath(__file__))
    package = os.path.normpath(os.path.join(folder, "../../.."))
    if os.path.isdir(os.path.join(package, "lib")):
        # A wheel's neighbours would hide this Python's own packages, and its standard library.
        sys.path[:] = [path for path in sys.path if path != folder]
    else:
        sys.path[:] = [os.path.dirname(package) if path == folder else path for path in sys.path]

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
            _load_package(package)


def _import_from(package: str) -> None:
    spec = importlib.util.spec_from_file_location("rankwise", os.path.join(package, "__init__.py"))
    assert spec is not None and spec.loader is not None
    if "rankwise" not in sys.modules:
        sys.modules["rankwise"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["rankwise"])


def _load_package(package: str) -> None:
    problem: object = "it is older than 3.10"
    if sys.version_info >= (3, 10):  # noqa: UP036
        try:
            _import_from(package)
            importlib.import_module("rankwise._sim.startup").start()
            return
        except (ImportError, OSError) as error:
            problem = error
    print("rankwise:", sys.executable, "cannot be simulated:", problem, file=sys.stderr, flush=True)
    # A helper of the program may go on, but a rank would wait for those that it should fork.
    if "RANKWISE_FORK_PLAN" in os.environ or "RANKWISE_FORK_SERVER" in os.environ:
        os._exit(1)


_start()
