"""Collectives that find out sizes themselves and have gradients, on tensors and NumPy arrays.

`dist.init_process_group("rankwise")` and `rankwise sim script.py` need no import of this package.
"""

from rankwise._errors import Error, UsageError

TYPE_CHECKING = False  # every `import torch` imports this module, so it loads the rest on first use
if TYPE_CHECKING:
    from rankwise._api.calls import (
        all_gather,
        all_gather_ragged,
        all_reduce,
        all_to_all,
        broadcast,
        fetch_rows,
        reduce_scatter,
    )
    from rankwise._api.communicator import Communicator, open, open_all
    from rankwise._api.records import save_records
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'rankwise' has no attribute {name!r}")
        from importlib import import_module

        home = "communicator" if name in ("Communicator", "open", "open_all") else "calls"
        home = "records" if name == "save_records" else home
        globals()[name] = value = getattr(import_module(f"rankwise._api.{home}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Communicator",
    "Error",
    "UsageError",
    "all_gather",
    "all_gather_ragged",
    "all_reduce",
    "all_to_all",
    "broadcast",
    "fetch_rows",
    "open",
    "open_all",
    "reduce_scatter",
    "save_records",
]
