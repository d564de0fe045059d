"""Every use of torch's private names."""

import copy
from typing import Any

from torch import nn

from hub.plugins import private_api


@private_api("torch")
def uncompiled(model: nn.Module) -> nn.Module | None:
    """The module within one that ``torch.compile`` made."""
    from torch._dynamo import OptimizedModule

    return model._orig_mod if isinstance(model, OptimizedModule) else None


@private_api("torch")
def around(parallel: nn.DataParallel, module: nn.Module) -> nn.DataParallel:
    """A copy of the wrapper, which may be a subclass with its own way to scatter."""
    replica = copy.copy(parallel)
    replica._modules = parallel._modules | {"module": module}
    return replica


@private_api("torch")
def with_indices(loader: Any, role: str, indices: Any) -> Any:
    """A DataLoader refuses a new sampler, and a subclass's constructor is unknown: so, a copy."""
    replica = copy.copy(loader)
    del replica._iterator  # It holds persistent workers. Deleting fails if the name has changed.
    vars(replica).update({role: indices, "_iterator": None})
    return replica
