"""A STAND-IN for an SGLang server, for tests. It is not SGLang, and has none of its code.

It answers the routes that move weights as SGLang 1.0.1 does, or as 0.5.9 does if "old" is set. Like SGLang it has
a process for each TP rank, which takes one request at a time, and only rank 0 replies. Its groups are torch's own,
over nccl_double.py. Routes under /stand_in/ are for the test.

stand_in.py SETTINGS   prints its port once it serves; see standIn in stand_in_test.go for the JSON
"""

import base64
import ctypes
import hashlib
import json
import multiprocessing
import os
import random
import signal
import socket
import sys
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection, wait
from typing import ClassVar

import nccl_double
import torch
import torch.distributed as dist
from nccl_double import Gpu, Group, Tensor
from torch.distributed import distributed_c10d as c10d

SETTINGS = json.loads(sys.argv[1])
OLD, TP = SETTINGS["Old"], SETTINGS["TP"]
PATIENCE = timedelta(minutes=2)
PR_SET_PDEATHSIG = 1


class Refusal(Exception):
    pass


def join(host: str, port: int, rank: int, size: int, name: str, backend: str) -> Group:
    """Forms a group beside the default one, through the calls that SGLang makes."""
    assert backend == "nccl"
    if not OLD and ":" in host:
        host = f"[{host.strip('[]')}]"
    store, _, _ = next(dist.rendezvous(f"tcp://{host}:{port}", rank, size, timeout=PATIENCE))
    group, _ = c10d._new_process_group_helper(
        size, rank, [], dist.Backend(nccl_double.NAME), dist.PrefixStore(name, store), group_name=name, timeout=PATIENCE
    )
    c10d._world.pg_group_ranks[group] = {i: i for i in range(size)}
    return group


class Rank:
    """A TP rank. A public method is the route of its name, and takes the fields that SGLang's request has."""

    def __init__(self, rank: int) -> None:
        self.rank, self.gpu = rank, Gpu(SETTINGS["GPU"] + rank)
        dist.init_process_group(nccl_double.NAME, store=dist.HashStore(), rank=0, world_size=1)
        self.groups: dict[str, Group] = {}
        self.parameters: dict[str, Tensor] = {}
        for name, dtype, shape in SETTINGS["Model"]:  # A matrix is split by rows, and all else is on every rank.
            shard = Tensor(self.gpu, getattr(torch, dtype), [shape[0] // TP, shape[1]] if len(shape) == 2 else shape)
            self.parameters[name] = shard.write(random.randbytes(shard.size))
        self.in_session = False
        self.dies_after = -1

    def _broadcast(self, group: Group, tensor: Tensor) -> None:
        if self.dies_after == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        self.dies_after -= 1
        group.nccl().broadcast(tensor, 0)

    def _send_group(self, ports: str, group_name: str) -> tuple[int, str]:
        assert len(ports.split(",")) == TP
        port = ports.split(",")[self.rank]
        return int(port), f"{group_name}_{port}_{self.rank}"

    def init_weights_send_group_for_remote_instance(
        self, master_address: str, ports: str, group_rank: int, world_size: int, group_name: str, backend: str
    ) -> None:
        port, name = self._send_group(ports, group_name)
        self.groups[name] = join(master_address, port, group_rank, world_size, name, backend)
        self.groups[name].nccl().barrier()

    def send_weights_to_remote_instance(self, master_address: str, ports: str, group_name: str) -> None:
        group = self.groups.pop(self._send_group(ports, group_name)[1])
        try:
            for tensor in self.parameters.values():
                self._broadcast(group, tensor)
        finally:
            group.destroy()

    def init_weights_update_group(
        self, master_address: str, master_port: int, rank_offset: int, world_size: int, group_name: str, backend: str
    ) -> None:
        self.groups[group_name] = join(master_address, master_port, rank_offset + self.rank, world_size, group_name, backend)
        if SETTINGS["Eager"]:
            self.groups[group_name].nccl()

    def destroy_weights_update_group(self, group_name: str) -> None:
        if group_name not in self.groups:
            raise Refusal("there is no such group")
        self.groups.pop(group_name).destroy()

    def begin_weight_update(self) -> None:
        if self.in_session:
            raise Refusal("a weight-update session is already open")
        self.in_session = True

    def end_weight_update(self) -> None:
        if not self.in_session:
            raise Refusal("no session is open")
        self.in_session = False

    def update_weights_from_distributed(
        self,
        names: list[str],
        dtypes: list[str],
        shapes: list[list[int]],
        group_name: str,
        flush_cache: bool = True,
        weight_version: str | None = None,
    ) -> None:
        if not OLD and not self.in_session:
            raise Refusal("no session is open")
        received = [Tensor(self.gpu, getattr(torch, dtype), shape) for dtype, shape in zip(dtypes, shapes, strict=True)]
        for whole in received:
            self._broadcast(self.groups[group_name], whole)
        for name, whole in zip(names, received, strict=True):
            if name not in self.parameters:
                raise Refusal(f"the model has no {name}")
            shard = self.parameters[name]
            assert shard.dtype == whole.dtype
            start = self.rank * shard.size if len(whole.shape) == 2 else 0
            shard.write(whole.read()[start : start + shard.size])

    def weights_checker(self, action: str, selector: str = "all") -> dict:
        if OLD or action != "raw_checksum":
            raise Refusal(f"Unsupported {action=}")
        sums = {name: hashlib.sha256(tensor.read()).hexdigest() for name, tensor in self.parameters.items() if "inv_freq" not in name}
        sums["a.buffer"] = hashlib.sha256(b"never sent").hexdigest()
        return {"checksums": sums, "parallelism_info": [{"role": "target", "tp_rank": self.rank, "tp_size": TP}]}

    def stand_in_state(self) -> dict:
        return {"Groups": list(self.groups), "Weights": {name: base64.b64encode(t.read()).decode() for name, t in self.parameters.items()}}

    def stand_in_die(self, rank: int, after: int) -> None:
        if rank == self.rank:
            self.dies_after = after


def run_rank(number: int, server: Connection) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    rank = Rank(number)
    while True:
        route, request, replies = server.recv()
        try:
            reply = {"success": True, "message": "Success", "payload": getattr(rank, route)(**request)}
        except (Refusal, RuntimeError) as error:  # Anything else ends the rank, as an assertion does in SGLang.
            reply = {"success": False, "message": f"stand-in: {error}"}
        if replies:
            server.send(reply)


class Routes(BaseHTTPRequestHandler):
    ranks: ClassVar[list[Connection]] = []
    one_at_a_time = threading.Lock()
    state: ClassVar[dict] = {"Version": "default", "Paused": False, "Calls": []}
    faults: ClassVar[dict[str, str]] = {}
    stalled = threading.Semaphore(0)

    def do_GET(self) -> None:
        if not self.admits(SETTINGS["APIKey"]):
            return
        if self.path == "/server_info":
            self.reply(200, {"device": "cuda", "nnodes": 1, "tp_size": TP, "pp_size": 1, "dp_size": 1})
        elif self.path == "/model_info":
            self.reply(200, {"weight_version": self.state["Version"]})
        else:
            self.reply(404, {"detail": "Not Found"})

    def do_POST(self) -> None:
        route, request = self.path[1:].replace("/", "_"), json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if route == "stand_in_fault":
            self.faults.update(request)
            self.reply(200, {})
        elif route == "stand_in_await_stall":
            self.stalled.acquire()
            self.reply(200, {})
        elif route.startswith("stand_in_"):
            self.reply(200, {**self.state, "Ranks": self.ask(route, request, TP)["ranks"]})
        elif OLD and route in ("begin_weight_update", "end_weight_update"):
            self.reply(404, {"detail": "Not Found"})
        elif self.admits(SETTINGS["AdminKey"] or SETTINGS["APIKey"]):
            self.state["Calls"].append({"Route": route, "Request": request})
            reply = self.serve(route, request)
            self.reply(200 if reply.get("success", True) else 400, reply)

    def serve(self, route: str, request: dict) -> dict:
        if self.faults.get(route) == "stall":
            self.stalled.release()
            threading.Event().wait()
        if self.faults.get(route) == "change":
            self.state["Version"] = "changed"
        if self.faults.get(route) == "refuse":
            return {"success": False, "message": f"stand-in: told to refuse {route}"}
        if route in ("pause_generation", "continue_generation"):
            self.state["Paused"] = route == "pause_generation"
            return {"status": "ok"}
        if route == "update_weight_version":
            assert request["abort_all_requests"] is False
            self.state["Version"] = request["new_version"]
            return {"success": True}
        if route == "flush_cache":
            return {}
        reply = self.ask(route, request, TP if route == "weights_checker" else 1)
        if reply["success"] and request.get("weight_version") is not None:
            self.state["Version"] = request["weight_version"]
        return reply

    def ask(self, route: str, request: dict, repliers: int) -> dict:
        with self.one_at_a_time:
            for number, rank in enumerate(self.ranks):
                rank.send((route, request, number < repliers))
            try:
                replies = [rank.recv() for rank in self.ranks[:repliers]]
            except EOFError:
                os._exit(1)
        return {**replies[0], "ranks": [reply.get("payload") for reply in replies]}

    def admits(self, key: str) -> bool:
        if key and self.headers["Authorization"] != f"Bearer {key}":
            self.reply(401, {"error": "Unauthorized"})
            return False
        return True

    def reply(self, status: int, body: dict) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in SETTINGS["Host"] else socket.AF_INET


def main() -> None:
    forks, ends = multiprocessing.get_context("fork"), []  # A fork need not import torch again.
    for number in range(TP):
        ours, theirs = forks.Pipe()
        process = forks.Process(target=run_rank, args=(number, theirs))
        process.start()
        theirs.close()
        Routes.ranks.append(ours)
        ends.append(process.sentinel)
    server = Server((SETTINGS["Host"], 0), Routes)
    threading.Thread(target=server.serve_forever).start()
    print(server.server_port, flush=True)
    wait(ends)
    os._exit(1)  # SGLang, too, ends when one of its ranks does.


if __name__ == "__main__":
    main()
