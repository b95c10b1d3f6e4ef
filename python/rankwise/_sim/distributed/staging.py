"""Staging that carries the marks of never-written elements along. Use it while `Unwatched`."""

from collections.abc import Sequence

from torch import Tensor

from rankwise._sim.memory import marks
from rankwise._torch.staging import Stager


def is_dense(tensor: Tensor) -> bool:
    """Whether its elements fill one stretch of memory, in whatever order."""
    if tensor.is_contiguous():
        return True
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor.permute(by_stride).is_contiguous()


class MarkingStager(Stager):
    def __init__(self, *, is_stock: bool) -> None:
        """PyTorch's own backends send a dense tensor as it lies, whatever its strides."""
        self._fits = is_dense if is_stock else Tensor.is_contiguous

    def direct(self, parts: Sequence[Tensor], others: Sequence[Tensor]) -> Tensor | None:
        return parts[0] if len(parts) == 1 and self._fits(parts[0]) else None

    def copy(self, target: Tensor, source: Tensor) -> None:
        marks.copy(target, source)

    def scaled(self, tensor: Tensor, factor: float | Tensor) -> Tensor:
        scaled = super().scaled(tensor, factor)
        marks.write(scaled, marks.read(tensor) if marks.any_in(tensor) else None)
        return scaled
