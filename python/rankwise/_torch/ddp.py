"""DDP's built-in hooks are C++, and need typed futures, which Python cannot make."""

from collections.abc import Callable
from typing import Any

import torch

from rankwise._patching import wrap
from rankwise._torch.group import Group


def use_python_hooks(module: Any) -> None:
    """`module` is torch.nn.parallel.distributed."""

    @wrap(module.DistributedDataParallel, "_register_builtin_comm_hook")
    def register(original: Callable[..., None], model: Any, kind: Any) -> None:
        if not isinstance(model.process_group, Group):
            return original(model, kind)
        from torch.distributed.algorithms.ddp_comm_hooks import default_hooks as hooks

        compresses = kind == torch._C._distributed_c10d.BuiltinCommHookType.FP16_COMPRESS
        hook = hooks.fp16_compress_hook if compresses else hooks.allreduce_hook
        model.register_comm_hook(model.process_group, hook)
        return None
