"""Conflicts between a new operation and pending ones that the engine cannot judge."""

from collections.abc import Sequence

import torch

from rankwise._capi import Kind
from rankwise._sim import findings
from rankwise._sim.distributed.flight import Flight
from rankwise._sim.memory import holds, tensors
from rankwise._torch.calls import Call


def must_land_before(flight: Flight) -> list[Flight]:
    """The engine never sees the tensors of a list, only a copy, so it cannot chain through them."""
    earlier_flights = []
    with tensors.Unwatched():
        for call, tensor, writes in flight.uses() if holds.held else ():
            is_direct = len(call.writes if writes else call.reads) == 1 and tensor.is_contiguous()
            found = list(holds.against(tensor, writes=writes))
            for hold in found:
                earlier, earlier_call, earlier_tensor = hold.owner
                is_ordered = (earlier.communicator, earlier.lane) == (
                    flight.communicator,
                    flight.lane,
                )
                if writes and all(each.writes for each in found) and _repeats(call, earlier_call):
                    _report_lost_result(hold, call, flight)
                elif is_direct and earlier_call.is_direct(earlier_tensor):
                    continue
                elif is_ordered:
                    earlier_flights.append(earlier)
                else:
                    holds.report(hold, call.name, writes=writes)
    return earlier_flights


def _repeats(call: Call, earlier: Call) -> bool:
    """Whether it is the same operation on other data, as in a loop that forgot a new buffer."""
    inputs = [[tensor.data_ptr() for tensor in each.reads] for each in (call, earlier)]
    return call.kind is earlier.kind and (call.kind is Kind.RECV or inputs[0] != inputs[1])


def _report_lost_result(hold: holds.Hold, call: Call, flight: Flight) -> None:
    message = f"{call.name} overwrites the output of a pending {hold.call.op}, which is never read"
    rows = [findings.Row(call.name, flight.place, "writes"), hold.call]
    note = "a real backend would succeed, and only one of the two results would be left"
    findings.report("overlapping-buffers", message, rows, note)


def part_shared_receives(calls: Sequence[Call]) -> None:
    """For the batch that warms a pipeline up, whose recvs share one tensor that nobody reads."""
    seen = set()
    with tensors.Unwatched():
        for call in calls:
            if call.kind is Kind.RECV:
                (tensor,) = call.writes
                if tensor.data_ptr() in seen:
                    call.output = torch.empty(tensor.shape, dtype=tensor.dtype)
                    call.output_is_copy = True
                seen.add(tensor.data_ptr())
