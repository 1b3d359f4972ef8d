"""One of the four ranks of test_dtensor.py. Each case prints its name once it has passed."""

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import muster
from muster import weights

dist.init_process_group("gloo")
me = muster.current_worker()
endpoint, group = me.open_endpoint(), me.join_group("weights")
line, grid = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
trio = DeviceMesh("cpu", [3, 1, 0])
LAYOUTS = [
    (line, [Shard(0)]),
    (line, [Shard(1)]),
    (line, [Replicate()]),
    (trio, [Shard(0)]),
    (grid, [Shard(0), Shard(1)]),
    (grid, [Replicate(), Shard(1)]),
    (grid, [Shard(0), Shard(0)]),
    (grid, [_StridedShard(0, split_factor=2), Shard(0)]),
    (grid, [_StridedShard(1, split_factor=2), Replicate()]),
]


def move(source, target):
    with weights.publish(endpoint, 1, source, among=group) as publication, weights.Receiver(endpoint, target) as receiver:
        receiver.load(publication.offer, among=group)


def every_layout_reaches_every_other():
    # Of four ranks, five rows leave one with fewer and one with none.
    wholes = {f"{rows}x{columns}": torch.arange(rows * columns).view(rows, columns) + 1.0 for rows, columns in [(8, 12), (5, 7), (1, 3)]}

    def laid_out(mesh, placements, factor):
        return {name: distribute_tensor(whole * factor, mesh, placements, src_data_rank=None) for name, whole in wholes.items()}

    for source in LAYOUTS:
        targets = [laid_out(*layout, 0) for layout in LAYOUTS]
        with weights.publish(endpoint, 1, laid_out(*source, 1), among=group) as publication:
            for target, layout in zip(targets, LAYOUTS, strict=True):
                if layout[0].get_coordinate() is not None:
                    with weights.Receiver(endpoint, target) as receiver:
                        receiver.load(publication.offer)
                for name, expected in laid_out(*layout, 1).items():
                    assert torch.equal(target[name].to_local(), expected.to_local()), (source, layout, name)
            group.barrier()


def network(seed):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(6, 10), torch.nn.Linear(10, 6), torch.nn.Linear(6, 6), torch.nn.Linear(6, 6))
    model[3].weight = model[2].weight
    return model


def fsdp_over_tensor_parallelism_reaches_a_plain_model_and_fsdp():
    trainer = parallelize_module(network(1), grid["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    fully_shard(trainer, mesh=grid["dp"])
    assert isinstance(trainer[0].weight.placements[0], _StridedShard)
    inputs = torch.ones(2, 6)
    for target in network(2), fully_shard(network(2), mesh=line):
        with torch.no_grad():
            target(inputs)  # FSDP keeps the whole parameters of the root afterwards.
            move(trainer, target)
            assert torch.equal(target(inputs), network(1)(inputs))


def what_is_no_slice_is_refused():
    pending = DTensor.from_local(torch.ones(2), line, [Partial()])
    uneven = DTensor.from_local(torch.ones(3), line, [Shard(0)], shape=torch.Size([4]), stride=(1,))
    for why, use in {
        "its placement Partial(sum)": lambda: weights.publish(endpoint, 1, {"w": pending}),
        "its local shape is (3,)": lambda: weights.publish(endpoint, 1, {"w": uneven}),
        "a DTensor has no memory of its own; pass its to_local()": lambda: endpoint.share({"w": pending}),
    }.items():
        try:
            use()
        except muster.InvalidError as error:
            assert f'tensor "w": {why}' in str(error)
        else:
            raise AssertionError(why)


for case in every_layout_reaches_every_other, fsdp_over_tensor_parallelism_reaches_a_plain_model_and_fsdp, what_is_no_slice_is_refused:
    case()
    print(case.__name__)
dist.destroy_process_group()
