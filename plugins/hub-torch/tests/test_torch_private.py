"""A rename of one of torch's private names fails loudly."""

import pytest
import torch
from torch import nn
from torch_toys import loader

import hub
from hub_torch import private


@pytest.mark.parametrize(
    ("make", "name", "use"),
    [
        (lambda: torch.compile(nn.Identity(), backend="eager"), "_orig_mod", private.uncompiled),
        (
            lambda: nn.DataParallel(nn.Identity()),
            "_modules",
            lambda m: private.around(m, nn.ReLU()),
        ),
        (loader, "_iterator", lambda each: private.with_indices(each, "sampler", [])),
    ],
)
def test_the_error_names_the_version(make, name, use):
    value = make()
    assert use(value) is not None
    del (vars(value) if name in vars(value) else value._modules)[name]
    with pytest.raises(hub.PluginError, match=r"private name that torch \d"):
        use(value)
