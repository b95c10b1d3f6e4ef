"""Makes PyTorch know the backend. It runs in every `import torch`, so it loads nothing."""

from typing import Any


def _create(options: Any, backend_options: object) -> Any:
    from rankwise._backend import create_group

    return create_group(options)


def register() -> None:
    import torch.distributed as dist

    if dist.is_available():
        dist.Backend.register_backend(
            "rankwise", _create, extended_api=True, devices=["cpu", "cuda"]
        )
