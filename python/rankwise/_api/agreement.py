"""Before data moves, the ranks tell each other of their calls. Each then judges the same evidence,
so that all raise the same error or none does, and the group stays in step."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from rankwise import _sites
from rankwise._api.medium import Array, Form, Map, Medium, RefusalError
from rankwise._errors import UsageError

# A statement of up to this many bytes, with its length, takes one collective. Longer ones take two.
_SLOT = 256
_LENGTH = 8
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

_HELP = {
    "op-mismatch": "every rank of the group must make the same calls in the same order",
    "invalid-argument": "correct the argument; no data moved, and the group can still be used",
    "root-mismatch": "every rank must pass the same root, as a rank of the group",
    "reduce-op-mismatch": "pass the same op on every rank",
    "device-mismatch": "put the tensors on one type of device on every rank",
    "dtype-mismatch": "give the data one dtype on every rank; receivers of a broadcast pass None",
    "count-mismatch": "give the data one length on every rank; all_gather takes unequal ones",
    "shape-mismatch": "give the data one shape on every rank; all_gather_ragged takes any shapes",
}


@dataclass(slots=True)
class Statement:
    """What one rank says of its call."""

    name: str
    file: str
    line: int
    records_gradients: bool
    refusal: str | None = None
    form: Form | None = None  # None if it passes no data
    setting: Any = None  # the root or the reduction
    details: Any = None

    def encoded(self) -> bytes:
        return _encode([getattr(self, name) for name in self.__slots__]).encode()

    @staticmethod
    def decoded(fields: list[Any]) -> "Statement":
        statement = Statement(*fields)
        if statement.form is not None:
            dtype, device, shape, needs_grad = statement.form
            statement.form = Form(dtype, device, tuple(shape), needs_grad)
        return statement

    def arguments(self) -> str:
        if self.refusal is not None:
            return self.refusal
        setting = "" if self.setting is None else f", {self.setting}"
        if self.form is None:
            return "no data" + setting
        device = "" if self.form.device == "cpu" else f" on {self.form.device}"
        return f"{list(self.form.shape)} x {self.form.dtype}{device}{setting}"


@dataclass
class Agreement:
    """Use it in a `with` block, which fills in `own` and may raise `RefusalError`. At its end the
    ranks have compared their calls, apart from the shapes."""

    medium: Medium
    name: str
    own: Statement = field(init=False)
    statements: list[Statement] = field(init=False)
    forms: list[Form] = field(init=False)

    def __enter__(self) -> "Agreement":
        place = _sites.here()
        self.own = Statement(self.name, place.file, place.line, self.medium.records_gradients())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, RefusalError):
            self.own.refusal = str(error)
        elif error is not None:
            return
        self.statements = self._exchange()
        self.forms = [each.form for each in self.statements if each.form is not None]
        if len({each.name for each in self.statements}) > 1:
            self.fail("op-mismatch", "ranks make different calls")
        for rank, each in enumerate(self.statements):
            if each.refusal is not None:
                self.refuse(rank, each.refusal)
        if self.name == "broadcast":
            self.require("root-mismatch", "root", (each.setting for each in self.statements))
        self.require("reduce-op-mismatch", "reduction", (each.setting for each in self.statements))
        self.require("dtype-mismatch", "dtype", (form.dtype for form in self.forms))
        self.require("device-mismatch", "device", (form.device for form in self.forms))

    def _exchange(self) -> list[Statement]:
        size, text = self.medium.size, self.own.encoded()
        own = len(text).to_bytes(_LENGTH, "little") + text
        joined = self.medium.share(own[:_SLOT].ljust(_SLOT), [_SLOT] * size)
        slots = [joined[start : start + _SLOT] for start in range(0, len(joined), _SLOT)]
        lengths = [int.from_bytes(slot[:_LENGTH], "little") for slot in slots]
        texts = [slot[_LENGTH:] for slot in slots]
        # A library that does not compare calls may have paired this one with a call of its own.
        if not all(text.startswith(b'["') for text in texts):
            raise UsageError(
                f"{self.name} has met another kind of call on some rank; {_HELP['op-mismatch']}"
            )
        rests = [max(_LENGTH + length - _SLOT, 0) for length in lengths]
        if any(rests):
            joined, start = self.medium.share(own[_SLOT:], rests), 0
            for rank, rest in enumerate(rests):
                texts[rank] += joined[start : start + rest]
                start += rest
        return list(map(Statement.decoded, json.loads(b"[" + b",".join(texts) + b"]")))

    def require(self, kind: str, subject: str, values: Iterable[object]) -> None:
        if len(set(values)) > 1:
            self.fail(kind, f"ranks disagree on the {subject} of {self.name}")

    def require_one_shape(self) -> None:
        self.require("count-mismatch", "length", (math.prod(form.shape) for form in self.forms))
        self.require("shape-mismatch", "shape", (form.shape for form in self.forms))

    def row_shape(self) -> tuple[int, ...]:
        """As in torch.cat, data of shape [0] fits any."""
        shapes = [form.shape[1:] for form in self.forms if form.shape != (0,)]
        self.require("shape-mismatch", "trailing dimensions", shapes)
        return shapes[0] if shapes else ()

    def row_counts(self) -> list[int]:
        return [form.shape[0] if form.shape else 1 for form in self.forms]

    def needs_grad(self) -> bool:
        """If one rank's data does, all take part in the backward pass."""
        return self.own.records_gradients and any(form.needs_grad for form in self.forms)

    def linear(self, array: Array, forward: Map, adjoint: Map) -> Array:
        if not self.needs_grad():
            return forward(array)
        absent = [rank for rank, each in enumerate(self.statements) if not each.records_gradients]
        obstacle = None
        if absent:
            obstacle = (
                f"{self.name} at {self.own.file}:{self.own.line} has no gradient, as "
                f"{self._named(absent)} made the call with gradients off; make it alike on all"
            )
        return self.medium.linear(array, forward, adjoint, obstacle)

    def refuse(self, rank: int, reason: str) -> NoReturn:
        self.statements[rank].refusal = reason
        self.fail("invalid-argument", f"{self.name} is refused on {self._named([rank])}: {reason}")

    def fail(self, kind: str, message: str) -> NoReturn:
        folded: dict[tuple[str, str, int, str], list[int]] = {}
        for rank, each in enumerate(self.statements):
            folded.setdefault((each.name, each.file, each.line, each.arguments()), []).append(rank)
        text, calls = f"error[{kind}]: {message}\n", []
        width = max(len(self._named(ranks)) for ranks in folded.values())
        for (op, file, line, detail), ranks in folded.items():
            where = _sites.Place(file, line).text()
            text += f"  {self._named(ranks):{width}}  {where}  {op}  {detail}\n"
            place = {"file": file, "line": line} if file else {}
            calls.append({"ranks": self._in_job(ranks), "op": op, **place, "detail": detail})
        finding = {"kind": kind, "severity": "error", "message": message, "help": _HELP[kind]}
        everyone = self._in_job(range(self.medium.size))
        more = {"ranks": everyone, "calls": calls, "agreed": [], "notes": []}
        raise UsageError(f"{text}help: {_HELP[kind]}", {**finding, **more}) from None

    def _in_job(self, ranks: Sequence[int]) -> list[int]:
        return sorted(map(self.medium.job_rank, ranks))

    def _named(self, ranks: Sequence[int]) -> str:
        """Such as "ranks 0-2, 5"."""
        runs: list[list[int]] = []
        for rank in self._in_job(ranks):
            if runs and runs[-1][-1] == rank - 1:
                runs[-1][1:] = [rank]
            else:
                runs.append([rank])
        listed = ", ".join("-".join(map(str, run)) for run in runs)
        return f"rank {listed}" if len(ranks) == 1 else f"ranks {listed}"
