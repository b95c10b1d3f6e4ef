"""Follows a program into the processes that it starts."""

import contextlib
import os
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

from rankwise import _patching
from rankwise._sim import link
from rankwise._sim.imports import when_imported
from rankwise._sim.startup import endings, seeds

_SITE_FOLDER = os.path.join(os.path.dirname(__file__), "site")


def begin() -> None:
    when_imported("subprocess", _patch_subprocess)
    when_imported("multiprocessing.util", _patch_spawning)
    when_imported("multiprocessing.process", _patch_processes)


def _patch_subprocess(module: ModuleType) -> None:
    _patching.wrap(module.Popen, "__init__")(_popen)


def _patch_spawning(module: ModuleType) -> None:
    _patching.wrap(module, "spawnv_passfds")(_spawn)


def _popen(popen: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    environment = kwargs.get("env")
    if environment is None:
        _seed_next_child()
    elif "RANKWISE_SIM_SOCKET" in environment:
        kwargs["env"] = {**environment, **seeds.for_new_child(environment)}
        paths = os.fsdecode(environment.get("PYTHONPATH", ""))
        if _SITE_FOLDER not in paths.split(os.pathsep):
            kwargs["env"]["PYTHONPATH"] = os.pathsep.join(filter(None, (_SITE_FOLDER, paths)))
    popen(*args, **kwargs)


def _spawn(spawn: Callable[..., int], *args: Any, **kwargs: Any) -> int:
    _seed_next_child()
    return spawn(*args, **kwargs)


def _seed_next_child() -> None:
    for name, value in seeds.for_new_child(os.environ).items():
        os.putenv(name, value)  # which leaves `os.environ` as it is


def _patch_processes(module: ModuleType) -> None:
    # Its sockets then go with the simulator's folder, even if the process is killed.
    folder = os.path.dirname(os.environ["RANKWISE_SIM_SOCKET"])
    module.current_process()._config.setdefault("tempdir", folder)
    _patching.wrap(module.BaseProcess, "_bootstrap")(_bootstrap)


def _bootstrap(bootstrap: Callable[..., int], process: Any, *args: Any, **kwargs: Any) -> int:
    """Runs in a child of `multiprocessing`, which catches exceptions and may skip `atexit`."""
    target = getattr(process, "_target", None)
    is_from_torch = getattr(target, "__module__", None) == "torch.multiprocessing.spawn"
    if is_from_torch:
        link.watch(process._args[1])
    run = process.run

    def run_and_report() -> None:
        try:
            run()
        except SystemExit as leaving:
            # PyTorch leaves the traceback in a file, for a launcher that is stopped first.
            hidden = leaving.__context__
            if is_from_torch and hidden is not None and link.has_claimed():
                with contextlib.suppress(OSError, IndexError, TypeError):
                    os.unlink(process._args[3])
                if endings.obstacle_in(hidden) is None:
                    traceback.print_exception(hidden)
            raise
        except BaseException as error:
            if not link.is_watched():
                endings.explain(error)
                raise
            sys.excepthook(type(error), error, error.__traceback__)
            endings.fail(error)
            raise SystemExit(1) from None

    process.run = run_and_report
    code = bootstrap(process, *args, **kwargs)
    endings.leave(code)
    return code
