"""Streams and events. Kernels run on the host as they are called, so these order nothing."""

from __future__ import annotations

import itertools
import threading
import time
from typing import Any

import torch

from rankwise._sim.cuda import devices
from rankwise._sim.cuda.devices import DeviceLike
from rankwise._sim.cuda.hooks import Hooks
from rankwise._sim.cuda.routes import route
from rankwise._sim.cuda.standins import answer, class_stand_in, replace

_CUDA_DEVICE_TYPE = 1  # c10::DeviceType::CUDA

_stream_ids = itertools.count(1)
_HostStream: Any = torch.Stream
_hooks = Hooks()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.current: dict[int, Stream] = {}
        self.entered: list[tuple[int, Stream]] = []


_thread = _Thread()


class Stream(_HostStream):  # type: ignore[misc]
    """`torch.cuda.Stream`. Underneath it is a CPU stream, so that C++ accepts it as an argument."""

    # These hide the read-only attributes of the base class.
    device = torch.device("cuda")
    device_type = _CUDA_DEVICE_TYPE
    device_index = stream_id = native_handle = 0

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, "cpu")

    def __init__(self, device: DeviceLike = None, priority: int = 0, **ids: int) -> None:
        self.device_index = devices.index_of(ids.get("device_index", device))
        self.device = torch.device("cuda", self.device_index)
        self.priority = priority
        self.stream_id = ids["stream_id"] if "stream_id" in ids else next(_stream_ids)
        self.cuda_stream = self.native_handle = self.stream_id

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return (0, -3)

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: Stream) -> None:
        pass

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        _hooks.on_query()
        return True

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        pass

    def __enter__(self) -> Stream:
        _thread.entered.append((devices.current_index(), current_stream(self.device)))
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        index, stream = _thread.entered.pop()
        set_stream(stream)
        devices.exchange(index)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Stream)
            and self.device == other.device
            and self.stream_id == other.stream_id
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.device, self.stream_id))

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


class Event:
    """`torch.cuda.Event`. Elapsed time is the host's, which is where the kernels ran."""

    def __init__(self, enable_timing: bool = False, *args: bool, **kwargs: bool) -> None:
        self.device: torch.device | None = None
        self.enable_timing = enable_timing
        self.cuda_event = self.event_id = 0
        self._recorded_at: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self.device = (stream or current_stream()).device
        self._recorded_at = time.perf_counter()

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def query(self) -> bool:
        _hooks.on_query()
        return True

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end_event: Event) -> float:
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._recorded_at is None or end_event._recorded_at is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._recorded_at - self._recorded_at) * 1000


def install(hooks: Hooks) -> None:
    global _hooks
    _hooks = hooks
    replace([torch.cuda, torch.cuda.streams], Stream=Stream, Event=Event)
    replace([torch.cuda], default_stream=default_stream)
    replace([torch.cuda, torch.accelerator], current_stream=current_stream, set_stream=set_stream)
    answer([torch.cuda, torch.cuda.graphs], "is_current_stream_capturing", False)
    replace(
        [torch],
        Stream=class_stand_in(torch.Stream, _make_any_stream),
        Event=class_stand_in(torch.Event, _make_any_event, Event),
    )
    route(lambda run, func, args, kwargs: None, torch.Tensor.record_stream)


def default_stream(device: DeviceLike = None) -> Stream:
    return Stream(device, stream_id=0)


def current_stream(device: DeviceLike = None) -> Stream:
    index = devices.index_of(device)
    if index not in _thread.current:
        _thread.current[index] = default_stream(index)
    return _thread.current[index]


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        devices.exchange(stream.device_index)
        _thread.current[stream.device_index] = stream


def _make_any_stream(*args: Any, **kwargs: Any) -> Any:
    device = args[0] if args else kwargs.get("device")
    on_gpu = device is None or devices.parse(device).type == "cuda"
    return (Stream if on_gpu else _HostStream)(*args, **kwargs)


def _make_any_event(device: DeviceLike = None, **kwargs: Any) -> Event:
    return Event(**kwargs)
