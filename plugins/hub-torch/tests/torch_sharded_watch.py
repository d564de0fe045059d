"""Run by torchrun with two ranks: watches sharded models, as an adapter would."""

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch_toys import Net, points

from hub.training import Lifecycle, Setup


def backward(model):
    model(*points(8).tensors)["loss"].backward()
    return model


def watch(name, model, **arguments):
    lifecycle = Lifecycle("torch", id=name, **{"report_to": "none", "watch": "all"} | arguments)
    lifecycle.begin(Setup(model=model, rank=dist.get_rank()))
    backward(model)
    for step in range(1, 102):
        lifecycle.gradients_ready(step)
    return lifecycle


def fsdp2(*shape):
    names = ("replicate", "shard")[-len(shape) :]
    return fully_shard(Net(), mesh=init_device_mesh("cpu", shape, mesh_dim_names=names))


if __name__ == "__main__":
    dist.init_process_group("gloo")
    model = fsdp2(2)
    run = watch("fsdp2", model).run
    run.log_histogram("sharded", model.layers[0].weight)
    watch("replicas", fsdp2(2, 1))
    cpu = torch.device("cpu")
    watch("fsdp1", FullyShardedDataParallel(Net(), device_id=cpu, use_orig_params=True))
    watch("known-to-the-first", fsdp2(2), watch=None if dist.get_rank() else "all")
    model = fsdp2(2)
    backward(model) if dist.get_rank() else watch("alone", model)
    dist.barrier()
    dist.destroy_process_group()
