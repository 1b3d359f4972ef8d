"""KV cache through Mooncake's transfer engine on TCP. As in its connector for vLLM, the source writes a request as one batch."""

import os
from typing import Any

import numpy as np
from orders import serve
from pool import Pool


class OnMooncake(Pool):
    def start(self, **setup: Any) -> dict[str, Any]:
        self.allocate(**setup)
        os.environ.update(MC_FORCE_TCP="1", MC_TCP_ENABLE_CONNECTION_POOL="1")
        # This release refuses a batch of over 2,048 pieces unless these are raised, as its successor does.
        os.environ.update(MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER="65535", MC_TCP_MAX_PENDING_ADMISSIONS_PER_PEER="65535")
        from mooncake.engine import TransferEngine

        self.engine = TransferEngine()
        if self.engine.initialize(self.seat.ip, "P2PHANDSHAKE", "tcp", "") or self.engine.register_memory(self.address, self.memory.nbytes):
            raise RuntimeError("the engine did not start")
        return {"session": f"{self.seat.ip}:{self.engine.get_rpc_port()}", "address": self.address}

    def meet(self, session: str, address: int) -> None:
        self.session, self.far = session, address

    def prepare(self, **request: list[int]) -> None:
        super().prepare(**request)
        ends = ((self.address, self.source), (self.far, self.target))
        self.lists = [(base + pieces.astype(np.int64) * self.block_bytes).tolist() for base, pieces in ends]
        self.lists.append([self.block_bytes] * len(self.source))

    def move(self) -> str:
        if self.seat.rank == 0 and self.engine.batch_transfer_sync_write(self.session, *self.lists):
            raise RuntimeError("the transfer failed")
        return "tcp"


serve(OnMooncake())
