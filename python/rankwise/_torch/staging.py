"""The buffers that the core gets for a call's tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Stager:
    """Passes on what is one contiguous stretch of memory already, and copies the rest."""

    def direct(self, parts: Sequence[Tensor], others: Sequence[Tensor]) -> Tensor | None:
        """`parts` as one buffer, if that takes no copy. The call also uses `others`."""
        if len(parts) == 1:
            return parts[0] if lies_plainly(parts[0]) else None
        filled = [part for part in parts if part.numel() > 0]
        if not filled:
            return None
        storage, start = _storage_of(filled[0]), filled[0].data_ptr()
        end = start
        for part in filled:
            if part.data_ptr() != end or not lies_plainly(part) or _storage_of(part) != storage:
                return None
            end += part.nbytes
        # A list may share memory with the other side in ways that the core would refuse.
        if any(_storage_of(other) == storage for other in others):
            return None
        return filled[0].detach().as_strided([(end - start) // filled[0].element_size()], [1])

    def copy(self, target: Tensor, source: Tensor) -> None:
        """Leaves autograd's version of `target` alone."""
        with torch.inference_mode(target.is_inference()):
            target.data.copy_(source.detach())

    def scaled(self, tensor: Tensor, factor: float | Tensor) -> Tensor:
        return (tensor.detach() * factor).to(tensor.dtype)


def lies_plainly(tensor: Tensor) -> bool:
    """Whether its memory holds its values, in order."""
    return tensor.is_contiguous() and not tensor.is_neg()


def _storage_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def buffer_for(parts: Sequence[Tensor]) -> Tensor:
    shape = parts[0].shape if len(parts) == 1 else [sum(part.numel() for part in parts)]
    return torch.empty(shape, dtype=parts[0].dtype, device=parts[0].device)


def pieces(buffer: Tensor, parts: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Each of `parts`, after its place in `buffer`."""
    flat = buffer.view(-1).split([part.numel() for part in parts])
    return [(piece.view(part.shape), part) for piece, part in zip(flat, parts, strict=True)]
