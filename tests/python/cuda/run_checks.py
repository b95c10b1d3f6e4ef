"""Usage: run_checks.py RESULTS.json FILE... Runs each `check_*` function on simulated devices.

The illusion cannot be undone, so it stays out of pytest's process. PyTorch is imported once, and
each check gets a fork of its own, with CUDA not yet used.
"""

import json
import os
import runpy
import sys
import traceback
import warnings
from pathlib import Path

import torch  # noqa: F401

from rankwise._sim import cuda


def failure_of(check):
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            warnings.simplefilter("error", UserWarning)
            check()
        except BaseException:
            os.write(writer, traceback.format_exc().encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        failure = pipe.read()
    status = os.waitpid(child, 0)[1]
    return failure or (f"died with status {status}" if status else "")


def main(results, *files):
    notes = []
    cuda.install(cuda.Hooks(on_note=notes.append))
    import torch._dynamo  # noqa: F401  (optimizers import it, which takes seconds)

    failures = {
        f"{Path(file).stem}.{name}": failure_of(check)
        for file in files
        for name, check in runpy.run_path(file).items()
        if name.startswith("check_")
    }
    Path(results).write_text(json.dumps({"failures": failures, "notes": notes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
