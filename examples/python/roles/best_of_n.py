"""Best-of-N sampling in miniature, placed by one of ms-swift's device_groups files.

Samplers add up lists of numbers, and often slip. A process reward model marks each step, an outcome
reward model marks the answer, and the driver keeps each problem's best attempt.

    python best_of_n.py [FILE] [--address HOST:PORT]

Without an address it starts a local cluster, whose GPUs are simulated. The roles compute on CPUs.
"""

import argparse
import random
from dataclasses import dataclass
from pathlib import Path

import muster

PROBLEMS = 40
ATTEMPTS = 8
SLIP = 0.2


@dataclass(frozen=True)
class Attempt:
    terms: tuple[int, ...]
    totals: list[int]
    """The running total after each term."""


class Sampler:
    def sample(self, problems: list[tuple[int, ...]]) -> list[Attempt]:
        return [self._attempt(terms, random.Random(f"{terms} {n}")) for terms in problems for n in range(ATTEMPTS)]

    def _attempt(self, terms: tuple[int, ...], luck: random.Random) -> Attempt:
        totals = [0]
        for term in terms:
            totals.append(totals[-1] + term + (luck.choice([-1, 1]) if luck.random() < SLIP else 0))
        return Attempt(terms, totals[1:])


class ProcessReward:
    def score(self, attempts: list[Attempt]) -> list[float]:
        """Returns the share of each attempt's steps that follow from the one before."""
        return [
            sum(before + term == after for before, term, after in zip([0, *a.totals], a.terms, a.totals, strict=False)) / len(a.terms)
            for a in attempts
        ]


class OutcomeReward:
    def score(self, attempts: list[Attempt]) -> list[float]:
        return [float(attempt.totals[-1] == sum(attempt.terms)) for attempt in attempts]


CLASSES: dict[str, type] = {"sampler": Sampler, "prm": ProcessReward, "orm": OutcomeReward}


def sample_and_choose(group: muster.PlacementGroup) -> None:
    bundles = group.bundles
    for role, ranks in group.roles.items():
        for place in ranks:
            devices = f"{'simulated ' if bundles[place.bundle].simulated else ''}{place.device} {place.gpus}" if place.gpus else "CPU"
            print(f"{role} {place.rank} is on {place.node}, {devices}")
    roles = {role: group.spawn(cls, role=role) for role, cls in CLASSES.items()}

    numbers = random.Random(0)
    problems = [tuple(numbers.choices(range(100), k=5)) for _ in range(PROBLEMS)]
    samplers = roles["sampler"]
    parts = samplers.sample.each([problems[rank :: len(samplers)] for rank in range(len(samplers))])
    attempts = [attempt for part in parts for attempt in part]

    # Each rank of both models takes its share, and all work at once.
    calls = []
    for model in (roles["prm"], roles["orm"]):
        for rank in range(len(model)):
            share = range(rank, len(attempts), len(model))
            calls.append((share, model[rank].score.remote([attempts[i] for i in share])))
    rewards = [0.0] * len(attempts)
    for share, call in calls:
        for i, score in zip(share, call.result(), strict=True):
            rewards[i] += score

    firsts = range(0, len(attempts), ATTEMPTS)
    bests = [max(range(first, first + ATTEMPTS), key=rewards.__getitem__) for first in firsts]
    for title, chosen in (("the first attempt", firsts), (f"the best of {ATTEMPTS}", bests)):
        print(f"{title} solves {sum(attempts[i].totals[-1] == sum(attempts[i].terms) for i in chosen)} of {PROBLEMS}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", default=Path(__file__).with_name("sampling.yaml"), help="has the roles sampler, prm and orm")
    parser.add_argument("--address", help="of a cluster's head")
    args = parser.parse_args()
    client = muster.connect(args.address) if args.address else muster.local(nodes=2, cpus=4, simulated_gpus=2)
    with client, client.reserve(args.file) as group:
        sample_and_choose(group)


if __name__ == "__main__":
    main()
