"""Lets a recv with no source learn who has a message for it, which the engine cannot say.

Each send is preceded by an empty notice that ends at once, and each recv takes one.
"""

from collections.abc import Callable

import torch

from rankwise._capi import Kind
from rankwise._sim.distributed.communicator import Communicator
from rankwise._sim.distributed.flight import Flight, first_to_end
from rankwise._sim.memory import tensors
from rankwise._sites import Place
from rankwise._torch.calls import Call


class Notices:
    def __init__(self, communicator: Callable[[], Communicator], rank: int, size: int) -> None:
        self._communicator = communicator
        self._peers = [peer for peer in range(size) if peer != rank]
        self._expected: dict[tuple[int, int], Flight] = {}  # by peer and tag; no recv has them yet

    def _start(self, kind: Kind, peer: int, tag: int, place: Place) -> Flight:
        call = Call(kind.name.lower(), kind, peer=peer, tag=tag, is_bookkeeping=True)
        with tensors.Unwatched():
            call.input = call.output = torch.empty(0)
        return self._communicator().start([call], place)

    def note(self, call: Call, place: Place) -> Flight | None:
        """Call it before each send or recv. Wait for what it gives once that has ended."""
        if len(self._peers) < 2 or call.peer not in self._peers:
            return None
        if call.kind is Kind.RECV and (call.peer, call.tag) in self._expected:
            return self._expected.pop((call.peer, call.tag))
        return self._start(call.kind, call.peer, call.tag, place)

    def next_sender(self, tag: int, place: Place) -> int:
        for peer in self._peers:
            if (peer, tag) not in self._expected:
                self._expected[peer, tag] = self._start(Kind.RECV, peer, tag, place)
        senders = {self._expected[peer, tag]: peer for peer in self._peers}
        return senders[first_to_end(list(senders))]
