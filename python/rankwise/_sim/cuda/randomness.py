"""The devices' random number generators.

A device draws from the host's generator while both have the same seed, as after
`torch.manual_seed`. A program then gets the very numbers that it gets on a CPU, and can be compared
with such a run. Given another seed, a device has its own generator and leaves the host's alone.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from rankwise._patching import wrap
from rankwise._sim.cuda import devices, placement, transfers
from rankwise._sim.cuda.devices import HOST, DeviceLike
from rankwise._sim.cuda.hooks import Args, Function, Kwargs, Runner
from rankwise._sim.cuda.routes import route, spellings
from rankwise._sim.cuda.standins import class_stand_in, replace

_RANDOM_OPERATIONS = """
    rand rand_like randn randn_like randint randint_like randperm normal bernoulli multinomial
    poisson binomial _standard_gamma _sample_dirichlet bernoulli_ cauchy_ exponential_ geometric_
    log_normal_ normal_ random_ uniform_ kaiming_uniform_ dropout dropout1d dropout2d dropout3d
    alpha_dropout feature_alpha_dropout rrelu gumbel_softmax scaled_dot_product_attention
    multi_head_attention_forward lstm gru rnn_tanh rnn_relu
"""

_HostGenerator: Any = torch.Generator
_host = torch.default_generator
_own: dict[int, torch.Generator] = {}  # By device index.


class _CudaGenerator(_HostGenerator):  # type: ignore[misc]
    """What `torch.Generator("cuda")` gives: a CPU generator that names a GPU as its device."""

    device = torch.device("cuda")


class _DefaultGenerator:
    """An element of `torch.cuda.default_generators`."""

    def __init__(self, index: int) -> None:
        self.device = torch.device("cuda", index)

    def manual_seed(self, seed: int) -> _DefaultGenerator:
        _seed([self.device.index], seed)
        return self

    def set_state(self, state: Tensor) -> _DefaultGenerator:
        _set_rng_state(state, self.device)
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(_generator_of(self.device), name)


class _DefaultGenerators(Sequence[_DefaultGenerator]):
    def __len__(self) -> int:
        return devices.visible_count()

    def __getitem__(self, index: Any) -> Any:
        return [_DefaultGenerator(i) for i in range(len(self))][index]


def install() -> None:
    route(_draw, *spellings(_RANDOM_OPERATIONS, [torch.nn.init]))
    replace(
        [torch.cuda, torch.cuda.random],
        manual_seed=lambda seed: _seed([devices.current_index()], seed),
        manual_seed_all=lambda seed: _seed(range(devices.visible_count()), seed),
        seed=lambda: _seed([devices.current_index()], _HostGenerator().seed()),
        seed_all=lambda: _seed(range(devices.visible_count()), _HostGenerator().seed()),
        initial_seed=lambda: _generator_of(None).initial_seed(),
        get_rng_state=_get_rng_state,
        set_rng_state=_set_rng_state,
        default_generators=_DefaultGenerators(),
    )
    replace([torch._C], _accelerator_getDefaultGenerator=_DefaultGenerator)
    replace([torch], Generator=class_stand_in(_HostGenerator, _make_generator))
    for module in (torch, torch.random):
        wrap(module, "get_rng_state")(transfers.born_on_host)
        wrap(module, "manual_seed")(_seed_everything)
        wrap(module, "seed")(_seed_everything)


def _seed_everything(original: Function, *args: Any, **kwargs: Any) -> Any:
    result = original(*args, **kwargs)
    _own.clear()
    return result


def _seed(indices: Iterable[int], seed: int) -> None:
    with torch._C.DisableTorchFunction():
        same_as_host = torch.equal(_seeded(seed).get_state(), _host.get_state())
    for index in indices:
        if same_as_host:
            _own.pop(index, None)
        else:
            _own[index] = _seeded(seed)


def _seeded(seed: int) -> torch.Generator:
    generator: torch.Generator = _HostGenerator().manual_seed(int(seed))
    return generator


def _generator_of(device: DeviceLike) -> torch.Generator:
    return _own.get(devices.index_of(device), _host)


def _get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    state: Tensor = transfers.born_on_host(_generator_of(device).get_state)
    return state


def _set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    index, restored = devices.index_of(device), _HostGenerator()
    if new_state.numel() < restored.get_state().numel():
        # Saved on a real GPU, as a seed and an offset. Only the seed means anything here.
        _seed([index], int.from_bytes(bytes(new_state[:8].tolist()), "little"))
        return
    seed = restored.set_state(new_state).initial_seed()
    has_own_of_that_seed = index in _own and _own[index].initial_seed() == seed
    if seed == _host.initial_seed() and not has_own_of_that_seed:
        _own.pop(index, None)
        _host.set_state(new_state)
    else:
        _own[index] = restored


def _make_generator(device: Any = "cpu") -> Any:
    parsed = devices.parse(device)
    if parsed.type != "cuda":
        return _HostGenerator(parsed)
    generator = _CudaGenerator()
    generator.device = parsed
    return generator


def _draw(run: Runner, func: Function, args: Args, kwargs: Kwargs) -> Any:
    generator = _own_generator_for(func, args, kwargs) if _own else None
    if generator is None:
        return transfers.compute(run, func, args, kwargs)
    # Many random operations take no generator, so the device's state is lent to the host's.
    host_state = _host.get_state()
    _host.set_state(generator.get_state())
    try:
        return transfers.compute(run, func, args, kwargs)
    finally:
        generator.set_state(_host.get_state())
        _host.set_state(host_state)


def _own_generator_for(func: Function, args: Args, kwargs: Kwargs) -> torch.Generator | None:
    if kwargs.get("generator") is not None:
        return None
    target = transfers.target_of(func, args, kwargs)
    if target is not None:
        device = devices.physical(target)
    else:
        device = placement.device_of_inputs(args, kwargs)
    if device is None or device == HOST:
        return None
    return _own.get(devices.visible().index(device))
