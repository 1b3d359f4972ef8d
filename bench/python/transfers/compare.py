"""Times the same transfers between two Python processes and between two Go processes: make bench-python-transfers.

party.py and party.go are the two ends in each language, and take the same commands, as lines of JSON. The languages take turns,
each with new bytes for every sample, which are checked after the clock has stopped. The first two rounds do not count.
The rates are medians, and the ratio is the median of the rounds' ratios.

- weights: a model with the 272 tensors of SmolLM2-135M is published, loaded into a live one and retired. Python's are torch modules.
  It is made four times as large, for 1 GB. At its own size, over the quicker back end, it shows Python's fixed cost for each tensor.
- kvcache: a request of Llama-3-8B is pushed layer by layer, from and into shuffled blocks that the engines allocate.
  It has 4,096 tokens, as in bench/peers. A shorter one, over the quicker back end, shows Python's fixed cost for a request.
"""

import argparse
import contextlib
import json
import random
import secrets
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

WARM_UP, BLOCK_TOKENS = 2, 16
HIDDEN, KV, WIDE, VOCABULARY = 576, 192, 1536, 49152
LAYER = [[HIDDEN], [HIDDEN, HIDDEN], [KV, HIDDEN], [KV, HIDDEN], [HIDDEN, HIDDEN], [HIDDEN], [WIDE, HIDDEN], [WIDE, HIDDEN], [HIDDEN, WIDE]]
SHAPES = [[VOCABULARY, HIDDEN], *LAYER * 30, [HIDDEN]]
SETUP = {"layers": 32, "heads": 8, "head_dim": 128, "block_tokens": BLOCK_TOKENS}
# The number is how many times its own size the model has, or else the tokens.
CASES = [("weights", "tcp", 4), ("weights", "shm", 4), ("weights", "shm", 1)]
CASES += [("kvcache", "tcp", 4096), ("kvcache", "shm", 4096), ("kvcache", "shm", 1024)]


class Party(subprocess.Popen[str]):
    def __init__(self, command: list[str]) -> None:
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def tell(self, do: str, **arguments: object) -> None:
        print(json.dumps({"do": do, **arguments}), file=self.stdin, flush=True)

    def hear(self) -> Any:  # noqa: ANN401
        if not self.stdout or not (line := self.stdout.readline()):
            raise SystemExit(f"{self.args!r} has failed")
        return json.loads(line)

    def ask(self, do: str, **arguments: object) -> Any:  # noqa: ANN401
        self.tell(do, **arguments)
        return self.hear()


class Pair:
    """A source and a destination in one language."""

    def __init__(self, parties: list[Party], workload: str, backend: str, size: int) -> None:
        self.source, self.destination = parties
        self.workload, self.backend, self.blocks = workload, backend, size // BLOCK_TOKENS
        shapes = [[size * rows, *rest] for rows, *rest in SHAPES]
        setup = SETUP | {"shapes": shapes, "blocks": self.blocks, "key": secrets.token_hex(32), "backend": backend}
        for party, role in zip(parties, ["prefill", "decode"], strict=True):
            party.tell("open " + workload, role=role, **setup)
        self.peers = [party.hear() for party in parties]

    def sample(self, stamp: int) -> float:
        """Returns a rate, in 10⁹ bytes a second."""
        ours, theirs = (random.sample(range(self.blocks), self.blocks) for _ in range(2))
        self.source.ask("change", version=stamp)
        start = time.perf_counter()
        if self.workload == "weights":
            moved = self.destination.ask("load", offer=self.source.ask("publish", version=stamp))
            self.source.ask("retire")
        else:
            self.destination.tell("expect", request=theirs, peer=self.peers[0])
            self.source.ask("push", request=ours, peer=self.peers[1])
            moved = self.destination.hear()
        seconds = time.perf_counter() - start
        self.source.tell("sum", request=ours)
        arrived, sent = self.destination.ask("sum", request=theirs), self.source.hear()
        if arrived != sent or moved != {"backend": self.backend, "bytes": sent["bytes"]}:
            raise SystemExit(f"{self.workload}: what arrived differs from what was sent, or not all came over {self.backend}: {moved}")
        return float(moved["bytes"] / seconds / 1e9)


def compare(commands: list[list[str]], workload: str, backend: str, size: int, samples: int) -> list[list[float]]:
    with contextlib.ExitStack() as running:
        parties = [[running.enter_context(Party(command)) for _ in range(2)] for command in commands]
        for pair in parties:
            for party in pair:
                running.callback(party.kill)
        pairs = [Pair(pair, workload, backend, size) for pair in parties]
        rates: list[list[float]] = [[], []]
        for turn in range(WARM_UP + samples):
            for language in turn % 2, 1 - turn % 2:
                rates[language].append(pairs[language].sample(turn + 1))
        return [each[WARM_UP:] for each in rates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("go", help="the program built from this folder")
    parser.add_argument("--samples", type=int, default=15)
    arguments = parser.parse_args()
    commands = [[sys.executable, str(Path(__file__).with_name("party.py"))], [arguments.go]]
    print(f"{'':26} {'Python GB/s':>12} {'Go GB/s':>8} {'Python/Go':>10}")
    for workload, backend, size in CASES:
        python, go = compare(commands, workload, backend, size, arguments.samples)
        ratio = statistics.median(ours / theirs for ours, theirs in zip(python, go, strict=True))
        name = f"{workload} {backend}, " + (f"{size} tokens" if workload == "kvcache" else f"{size} x SmolLM2")
        print(f"{name:26} {statistics.median(python):12.2f} {statistics.median(go):8.2f} {ratio:10.2f}", flush=True)


if __name__ == "__main__":
    main()
