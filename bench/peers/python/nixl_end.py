"""KV cache through NIXL on UCX's TCP. As in vLLM's connector, the lists of all blocks are prepared once, and a request picks from them.

The seat's back end is the operation, READ or WRITE.
"""

import os
from typing import Any

import numpy as np
from orders import serve
from pool import Pool


class OnNIXL(Pool):
    def start(self, **setup: Any) -> dict[str, Any]:
        self.allocate(**setup)
        os.environ.update(UCX_TLS="tcp", UCX_NET_DEVICES=self.seat.device)
        import nixl_cu12 as nixl

        self.agent = nixl.nixl_agent(f"party{self.seat.rank}")
        self.agent.register_memory([(self.address, self.memory.nbytes, 0, "")], "DRAM")
        return {"metadata": self.agent.get_agent_metadata().hex(), "address": self.address}

    def meet(self, metadata: str, address: int) -> None:
        other = self.agent.add_remote_agent(bytes.fromhex(metadata))
        self.near, self.far = self.describe("NIXL_INIT_AGENT", self.address), self.describe(other, address)

    def describe(self, agent: str, address: int) -> Any:
        blocks = np.zeros((self.memory.nbytes // self.block_bytes, 3), np.uint64)
        blocks[:, 0], blocks[:, 1] = address + np.arange(len(blocks)) * self.block_bytes, self.block_bytes
        return self.agent.prep_xfer_dlist(agent, blocks, "DRAM")

    def move(self) -> str:
        operation = self.seat.backend
        if self.seat.rank == ("WRITE", "READ").index(operation):  # The other end's progress thread does its part.
            near, far = (self.target, self.source) if self.seat.rank else (self.source, self.target)
            transfer = self.agent.make_prepped_xfer(operation, self.near, near, self.far, far)
            state = self.agent.transfer(transfer)
            while state == "PROC":
                os.sched_yield()
                state = self.agent.check_xfer_state(transfer)
            transfer.release()
            if state != "DONE":
                raise RuntimeError("the transfer failed")
        return operation


serve(OnNIXL())
