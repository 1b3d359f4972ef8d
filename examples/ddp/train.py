"""Fits a small network with DistributedDataParallel. Nothing in it knows of Muster.

    muster run --workers 4 --gpus 1 --max-restarts 2 -- python train.py --checkpoint /shared/ddp.pt

It uses NCCL where there are GPUs, and otherwise Gloo. torchrun runs it too.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

FEATURES = 64


def batch(step: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns this rank's share of a step's samples."""
    seed = step * dist.get_world_size() + dist.get_rank()
    inputs = torch.randn(128, FEATURES, generator=torch.Generator().manual_seed(seed))
    return inputs.to(device), inputs[:, :4].sum(dim=1, keepdim=True).to(device)


def save(path: Path, model: nn.Module, step: int) -> None:
    """Replaces the checkpoint in one move, so that a crash never leaves half of one."""
    partial = path.with_suffix(".partial")
    torch.save({"model": model.state_dict(), "step": step}, partial)
    partial.replace(path)


def train(device: torch.device, steps: int, checkpoint: Path | None) -> None:
    model = nn.Sequential(nn.Linear(FEATURES, 256), nn.ReLU(), nn.Linear(256, 1)).to(device)
    done = 0
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        model.load_state_dict(saved["model"])
        done = saved["step"]
        print(f"resuming after step {done}")

    replica = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(replica.parameters(), lr=0.02)
    for step in range(done + 1, steps + 1):
        inputs, targets = batch(step, device)
        loss = nn.functional.mse_loss(replica(inputs), targets)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if step % 20 == 0 and dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.4f}")
            if checkpoint:
                save(checkpoint, model, step)

    total = sum(parameter.sum().item() for parameter in model.parameters())
    print(f"rank {dist.get_rank()} of {dist.get_world_size()} has weights that sum to {total:.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit a small network with DistributedDataParallel.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--checkpoint", type=Path, help="a file that every rank can read, to save to and resume from")
    args = parser.parse_args()

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(device, args.steps, args.checkpoint)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
