"""One job, from init_process_group to destroy_process_group, and the groups that it makes."""

import collections
import ctypes
import datetime
import os
from collections.abc import Sequence

import torch
from torch._C._distributed_c10d import FileStore, PrefixStore, Store
from torch.distributed import distributed_c10d as c10d
from torch.distributed.constants import default_pg_timeout

from rankwise import _sites
from rankwise._capi import Kind
from rankwise._sim import cuda, findings, link, native
from rankwise._sim.distributed.communicator import Communicator
from rankwise._sim.distributed.flight import Flight
from rankwise._sim.distributed.group import SimulatedGroup
from rankwise._sim.distributed.routes import Routes
from rankwise._sim.memory import tensors
from rankwise._torch.calls import Call, Seat
from rankwise._torch.group import shown_name, takes_host_tensors

_MODELS = {"nccl": "nccl", "gloo": "gloo", "ucc": "ucx", "mpi": "ucx"}


class Job:
    def __init__(self, rank: int, size: int) -> None:
        """Blocks until every rank has come."""
        self.rank = rank
        self.size = size
        self.process = os.getpid()
        self.groups: list[SimulatedGroup] = []
        self._made: collections.Counter[tuple[int, ...]] = collections.Counter()
        link.claim(rank, size)
        findings.speak_as(rank)
        world, model = ctypes.c_uint64(), ctypes.c_char_p()
        link.before_blocking()
        native.check(native.lib.rwpy_join(_sites.here().site(), world, model))
        self._world = world.value
        self._default_model = (model.value or b"").decode()
        #: The ranks of the job that PyTorch numbers from 0, which a shrink makes fewer.
        self.members: Sequence[int] = range(size)
        self._making = self._open_making()

    def _open_making(self) -> Communicator:
        """Making groups takes no place among the collectives, so it is matched apart from them."""
        key = (self._world, "making", len(self.members))
        rank, timeout = self.members.index(self.rank), default_pg_timeout
        return Communicator(key, "world", self.members, rank, "gloo", timeout=timeout)

    def go_on_with(self, members: Sequence[int]) -> None:
        self._making.close()
        self.members = members
        self._making = self._open_making()

    def make_store(self) -> Store:
        """A store in the simulator's private folder, so that no port is needed."""
        with tensors.Unwatched():
            first_process = torch.tensor([self.process])
            call = Seat(self.rank, self.size).broadcast(first_process, 0)
            call.name, call.is_bookkeeping = "init_process_group", True
            self._making.start([call], _sites.here()).wait()
            name = f"store-{int(first_process)}-{self._world:x}"
        folder = os.path.dirname(os.environ["RANKWISE_SIM_SOCKET"])
        return FileStore(os.path.join(folder, name), -1)

    def announce_group(self, members: Sequence[int]) -> Flight:
        call = Call("new_group", Kind.BARRIER, members=members, is_bookkeeping=True)
        return self._making.start([call], _sites.here())

    def _models(self, backend: str) -> dict[str, str]:
        if "rankwise" in backend:
            # On whichever plugin, a send waits for its recv while the two compare their calls.
            return {"cpu": "gloo", "cuda": "nccl"} if takes_host_tensors() else {"cuda": "nccl"}
        if ":" in backend:
            pairs = (pair.strip().split(":") for pair in backend.split(","))
            return {kind: _MODELS.get(name, self._default_model) for kind, name in pairs}
        model = _MODELS.get(backend, self._default_model)
        return {"cuda": model} if model == "nccl" else {"cpu": model, "cuda": model}

    def make_group(
        self,
        members: Sequence[int],
        backend: str,
        store: Store,
        name: str,
        description: str | None,
        device: torch.device | None,
        timeout: datetime.timedelta | None,
    ) -> SimulatedGroup:
        """Also enters it in PyTorch's tables, all but those of tags and ranks."""
        ranks = tuple(members)
        self._made[ranks] += 1
        shown = {"default_pg": "world", "undefined": None}.get(description or "", description)
        shown = shown or shown_name(name, ranks)
        is_stock = "rankwise" not in backend.lower()
        models = self._models(backend.lower())
        bound = cuda.physical(device) if device is not None and "cuda" in models else None
        rank = ranks.index(self.rank)
        key = (self._world, ranks, self._made[ranks])
        timeout = timeout or c10d._get_default_timeout(c10d.Backend(backend))
        routes = Routes(key, shown, ranks, rank, models, bound, timeout=timeout, is_stock=is_stock)
        store = PrefixStore(f"{name}/", store)
        group = SimulatedGroup(routes, rank, store)
        group._set_group_name(name)
        group._set_group_desc(description or "undefined")
        if device is not None:
            group.bound_device_id = device
        self.groups.append(group)

        world = c10d._world
        world.pg_map[group] = (backend, store)
        world.pg_names[group] = name  # type: ignore[assignment]
        names = models if is_stock else dict.fromkeys(models, "rankwise")
        world.pg_backend_config[group] = ",".join(map(":".join, names.items()))
        c10d._register_process_group(name, group)  # type: ignore[attr-defined, arg-type]
        return group

    def synchronize(self) -> None:
        flights = [flight for group in self.groups for flight in group.routes.pending()]
        for flight in sorted(flights, key=lambda flight: flight.number):
            if flight.communicator.on_gpu:
                flight.wait()

    def finish(self) -> None:
        for group in self.groups:
            group.routes.finish()
        for flight in self._making.pending[-1:]:
            flight.wait_quietly()

    def close(self) -> None:
        self._making.close()
