"""What PyTorch's backends refuse, beyond what the core does."""

import itertools

import torch

from rankwise._capi import REDUCTIONS, Kind
from rankwise._errors import UsageError
from rankwise._sim import findings, native
from rankwise._sim.distributed.staging import is_dense
from rankwise._sim.memory import tensors
from rankwise._sites import Place
from rankwise._torch.calls import TRANSFERS, BadArgumentError, Call

_BITWISE = {REDUCTIONS[name]: name for name in ("BAND", "BOR", "BXOR")}
_TYPES_THAT_NCCL_LACKS = (torch.int16, torch.uint16)
_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def refuse(name: str, place: Place, reason: str, kind: str = "invalid-argument") -> None:
    """Reports a wrong call. If the run goes on, it raises as PyTorch would, unless it would not."""
    row = findings.Row(name, place, f"in {place.via}" if place.via else "")
    if kind == "overlapping-buffers":
        note = "a real backend would succeed, with wrong values"
        findings.report(kind, f"{name} is unsafe: {reason}", [row], note)
        return
    findings.report(kind, f"{name} is refused: {reason}", [row], "PyTorch would raise an error")
    raise UsageError(f"{name} is refused: {reason}") from None


def _is_contiguous(tensor: torch.Tensor) -> bool:
    other_format = _FORMATS.get(tensor.dim(), torch.contiguous_format)
    return tensor.is_contiguous() or tensor.is_contiguous(memory_format=other_format)


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    return tensors.storage_of(a) == tensors.storage_of(b) and bool(
        native.quick.rwpy_overlap(tensors.view_of(a), tensors.view_of(b), None)
    )


def _require_separate_outputs(call: Call) -> None:
    by_storage: dict[int, list[tuple[int, torch.Tensor]]] = {}
    for index, tensor in enumerate(call.writes):
        by_storage.setdefault(tensors.storage_of(tensor), []).append((index, tensor))
    for sharers in by_storage.values():
        for (first, a), (second, b) in itertools.combinations(sharers, 2):
            if _overlap(a, b):
                reason = f"entries {first} and {second} of its output list share memory"
                raise BadArgumentError(reason, "overlapping-buffers")
    if call.kind is not Kind.ALL_TO_ALL_V or len(call.input_counts) == 1:
        return
    # A rank's own part may stay where it is, but any other is overwritten while it is being sent.
    for (source, a), (target, b) in itertools.product(*map(enumerate, (call.reads, call.writes))):
        if (len(call.reads) == 1 or (source, target) != (call.peer, call.peer)) and _overlap(a, b):
            raise BadArgumentError("its input and its output share memory", "overlapping-buffers")


def require_acceptable(call: Call, *, on_gpu: bool, is_stock: bool) -> None:
    """`is_stock` is false for the rankwise backend, which takes any strides and uneven lists."""
    for side in (call.reads, call.writes):
        if call.kind in TRANSFERS:
            fits = all(map(is_dense if on_gpu else torch.Tensor.is_contiguous, side))
        else:
            # NCCL copies the entries of a list, so they may lie as they like.
            fits = not on_gpu or len(side) != 1 or _is_contiguous(side[0])
        if is_stock and not fits:
            raise BadArgumentError("its tensor is not contiguous; call .contiguous() first")
        if on_gpu and side and side[0].dtype in _TYPES_THAT_NCCL_LACKS:
            raise BadArgumentError(f"NCCL has no {side[0].dtype}; convert to int32")
    if on_gpu and (op := _BITWISE.get(call.reduction)):
        raise BadArgumentError(f"NCCL has no ReduceOp.{op}; use MIN or MAX on flags")
    if is_stock and not on_gpu and call.is_uneven() and call.kind is not Kind.ALL_TO_ALL_V:
        call.refusal = "Gloo needs the tensors of its list to have one size; pad them"
    _require_separate_outputs(call)
