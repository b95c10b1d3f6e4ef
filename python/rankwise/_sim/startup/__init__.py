"""Brings a new interpreter under the simulator, before it runs any of the user's code."""

import io
import sys

from rankwise._sim import activate, link, native
from rankwise._sim.imports import when_imported
from rankwise._sim.startup import children, endings, fork_server, seeds, warm


def start() -> None:
    try:
        activate.before_torch()
        when_imported("torch", lambda torch: activate.after_torch())
        fork_server.serve()
        warm.fork_siblings()
        native.quick.rwpy_read_filling()
        if isinstance(sys.stdout, io.TextIOWrapper):  # Whole lines, as ranks may share it.
            sys.stdout.reconfigure(line_buffering=True, write_through=False)
        seeds.begin()
        link.begin()
        endings.begin()
        children.begin()
    except Exception as error:
        # Python would print it and go on, and the program would run unchecked.
        endings.give_up(error)
