"""Serves a real model from a prefill and a decode worker, and updates it from a trainer. See README.md."""

import argparse
import sys

import model
import roles
import torch
from transformers import AutoTokenizer

import muster

PROMPT = (
    "A language model answers in two phases. Prefill reads the whole prompt at once, and keeps a key and a value for every token. "
    "Decode then writes the answer one token at a time. Running the two phases on different machines is useful because"
)
NEW_TOKENS = 16


def require(fact: bool, otherwise: str) -> None:
    if not fact:
        sys.exit(f"FAILED: {otherwise}")


def update(trainer: muster.Actor, servers: dict[str, muster.Actor]) -> None:
    """Both servers fetch the trainer's version at once, and then put it in use."""
    offer = trainer.offer()
    staged = muster.get([server.stage.remote(offer) for server in servers.values()])
    for (role, server), result in zip(servers.items(), staged, strict=True):
        print(f"   {role} has committed version {server.commit()}: {result}")


def main(name: str = "") -> None:
    try:
        reference = model.load(name) if name else model.load_default()
    except (OSError, ValueError) as error:
        sys.exit(f"cannot load {name or model.FALLBACK}, either as a folder or from Hugging Face: {error}")
    name, config = str(reference.name_or_path), reference.config
    tokenizer = AutoTokenizer.from_pretrained(name)
    prompt = tokenizer.encode(PROMPT)
    print(f"{name}: {reference.num_parameters():,} parameters in {config.num_hidden_layers} layers")

    with muster.local(nodes=3, cpus=1, notices=False) as cluster, cluster.placement_group([{"CPU": 1}] * 3, "STRICT_SPREAD") as group:
        trainer = group.spawn(roles.Trainer, args=(name,), name="trainer", bundles=[0])[0]
        prefill = group.spawn(roles.Prefill, args=(config,), name="prefill", bundles=[1])[0]
        decode = group.spawn(roles.Decode, args=(config,), name="decode", bundles=[2])[0]
        servers = {"prefill": prefill, "decode": decode}
        nodes = [bundle.node for bundle in group.bundles]

        print(f"\n1. The trainer on {nodes[0]} has the weights. Prefill on {nodes[1]} and decode on {nodes[2]} start without them.")
        for role, server in servers.items():
            require(server.logits(prompt[:1]).isnan().all(), f"{role} has weights before any were sent")
        update(trainer, servers)

        print(f"\n2. Prefill runs a prompt of {len(prompt)} tokens, and pushes its KV cache layer by layer.")
        first, (blocks, result) = muster.get([prefill.run.remote("request-1", prompt), decode.receive.remote("request-1", len(prompt))])
        print(f"   decode has it in blocks {blocks}: {result}")
        answer, fed = decode.generate(blocks, len(prompt), first, NEW_TOKENS)
        require(fed == answer[:-1], f"decode ran on other tokens than those of its answer: {fed}")
        print(f"   decode has run on {len(fed)} tokens, none of them the prompt's")

        print("\n3. The answer is compared with greedy decoding in one process.")
        expected = model.greedy(reference, prompt, NEW_TOKENS)
        print(f"   prompt: {PROMPT!r}\n   answer: {tokenizer.decode(answer)!r}")
        require(answer == expected, f"the tokens differ: decode has {answer}, and one process {expected}")
        print("   tokens match")

        print("\n4. The trainer takes a step, and publishes the new version.")
        before = trainer.logits(prompt)
        loss = trainer.step(prompt)
        after = trainer.logits(prompt)
        change = float((after - before).abs().max())
        require(change > 0, "the step has not changed the logits")
        print(f"   the loss was {loss:.3f}, and the logits have moved by up to {change:.3f}")
        update(trainer, servers)
        for role, server in servers.items():
            require(torch.equal(server.logits(prompt), after), f"{role}'s logits differ from the trainer's")
        print("   the logits of prefill and decode equal the trainer's, bit for bit")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="", help=f"a name on Hugging Face, or a folder; by default {model.DEFAULT}")
    main(parser.parse_args().model)
