"""Processes differ in their random state as separately started ones do, yet repeat for a seed."""

import os
import random
from collections.abc import Mapping
from dataclasses import dataclass

from rankwise._sim.imports import when_imported

_SEED = "RANKWISE_SIM_SEED"
_HASH_SEED = "PYTHONHASHSEED"


@dataclass
class _Lineage:
    name: str = ""
    children: int = 0

    def draw(self, purpose: object) -> int:
        return random.Random(f"{self.name}/{purpose}").getrandbits(32)


_lineage = _Lineage()


def begin() -> None:
    # Ranks that a shell starts inherit one seed, and differ in these only.
    _lineage.name = "/".join(os.environ.get(name, "") for name in (_SEED, "RANK", "LOCAL_RANK"))
    random.seed(_lineage.draw("random"))
    when_imported("numpy.random", lambda module: module.seed(_lineage.draw("numpy")))
    when_imported(
        "torch", lambda torch: torch.default_generator.manual_seed(_lineage.draw("torch"))
    )
    os.register_at_fork(before=_count_child, after_in_child=_become_child)


def for_new_child(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to change in the environment of a program that is about to be started."""
    if _SEED not in environment:
        return {}
    _count_child()
    seed = str(_lineage.draw(_lineage.children))
    is_users = environment.get(_HASH_SEED) != environment[_SEED]
    return {_SEED: seed} if is_users else {_SEED: seed, _HASH_SEED: seed}


def _count_child() -> None:
    _lineage.children += 1


def _become_child() -> None:
    """Python reseeds `random` in a forked child. NumPy and PyTorch keep the parent's state."""
    _lineage.name += f"/{_lineage.children}"
    _lineage.children = 0
    random.seed(_lineage.draw("random"))
