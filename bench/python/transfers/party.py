"""One end of compare.py's transfers. party.go is the same in Go."""

import dataclasses
import json
import sys
import zlib
from typing import Any

import numpy
import torch

import muster
from muster import kvcache, weights

Command = dict[str, Any]


class Party:
    def _open(self, command: Command) -> None:
        self.endpoint = muster.Endpoint(key=command["key"], listen="127.0.0.1:0", backends=[command["backend"]])

    def _fill(self, tensors: list[torch.Tensor]) -> None:
        self.memory = [tensor.detach().view(-1).view(torch.uint8).numpy() for tensor in tensors]
        for memory in self.memory:
            memory[:] = numpy.frombuffer(numpy.random.default_rng().bytes(len(memory)), numpy.uint8)

    def open_weights(self, command: Command) -> None:
        self._open(command)
        tensors = [torch.empty(shape, dtype=torch.bfloat16) for shape in command["shapes"]]
        self.model, self.blocks = torch.nn.ModuleList(torch.nn.ParameterDict({"weight": tensor}) for tensor in tensors), 0
        self._fill(tensors)
        if command["role"] == "decode":
            self.receiver = weights.Receiver(self.endpoint, self.model)

    def publish(self, command: Command) -> object:
        self.publication = weights.publish(self.endpoint, command["version"], self.model)
        return dataclasses.asdict(self.publication.offer)

    def load(self, command: Command) -> object:
        result = self.receiver.load(weights.Offer(**command["offer"] | {"source": muster.Address(**command["offer"]["source"])}))
        return {"backend": result.backend, "bytes": result.bytes}

    def retire(self, _: Command) -> None:
        self.publication.retire()

    def open_kvcache(self, command: Command) -> object:
        self._open(command)
        geometry = kvcache.Geometry(
            dtype=torch.bfloat16, **{name: command[name] for name in ("layers", "heads", "head_dim", "block_tokens")}
        )
        engine = kvcache.Engine(command["role"], id=command["role"], endpoint=self.endpoint)
        self.cache, self.blocks = engine.allocate(kvcache.Layout.fastdeploy(geometry, command["blocks"])), command["blocks"]
        self._fill(list(self.cache.tensors))
        return dataclasses.asdict(engine.peer)

    def push(self, command: Command) -> None:
        departure = self.cache.push("request", command["request"], peer_in(command))
        for layer in range(self.cache.layout.geometry.layers):
            departure.write(layer)
        departure.wait()

    def expect(self, command: Command) -> object:
        result = self.cache.expect("request", command["request"], peer_in(command)).wait()
        return {"backend": result.backend, "bytes": result.bytes}

    def change(self, command: Command) -> None:
        for memory in self.memory:
            memory[::1024] = command["version"] % 256

    def sum(self, command: Command) -> object:
        pieces = self.memory
        if self.blocks:
            pieces = [memory.reshape(self.blocks, -1)[block] for memory in self.memory for block in command["request"]]
        crc = 0
        for piece in pieces:
            crc = zlib.crc32(piece.data, crc)
        return {"crc": crc, "bytes": sum(map(len, pieces))}


def peer_in(command: Command) -> kvcache.Peer:
    return kvcache.Peer(command["peer"]["id"], [muster.Address(**address) for address in command["peer"]["addresses"]])


if __name__ == "__main__":
    party = Party()
    for command in map(json.loads, sys.stdin):
        print(json.dumps(getattr(party, command["do"].replace(" ", "_"))(command)), flush=True)
