"""`torch.accelerator`, which is `torch.cuda` under device-neutral names."""

from __future__ import annotations

import torch

from rankwise._sim.cuda import devices, runtime
from rankwise._sim.cuda.devices import CPU, DeviceLike
from rankwise._sim.cuda.hooks import Hooks
from rankwise._sim.cuda.standins import answer, replace

_CUDA = torch.device("cuda")


def install(hooks: Hooks) -> None:
    def synchronize(device: DeviceLike = None, /) -> None:
        hooks.synchronize()

    replace(
        [torch._C],
        _get_accelerator=lambda check=False: _CUDA if devices.visible_count() else CPU,
        _accelerator_getAccelerator=lambda: _CUDA,
        _accelerator_getDeviceIndex=runtime.current_device,
        _accelerator_setDeviceIndex=runtime.set_device,
        _accelerator_exchangeDevice=devices.exchange,
        _accelerator_maybeExchangeDevice=devices.exchange,
    )
    replace([torch.accelerator], is_available=runtime.is_available, synchronize=synchronize)
    dtypes = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    answer([torch.accelerator], "get_device_capability", {"supported_dtypes": dtypes})
