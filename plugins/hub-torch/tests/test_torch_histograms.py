"""Tensors are binned where they lie, and sharded ones shard by shard."""

import numpy as np
import pytest
import torch
import torch_sharded_watch
from torch_toys import Net, torchrun

import hub


def histograms(run):
    return {(e.key, e.step): e for e in run.events() if isinstance(e, hub.Histogram)}


def assert_is_of(histogram, tensor):
    values = tensor.detach().double().flatten().numpy()
    values = values[np.isfinite(values)]
    assert histogram.counts == np.histogram(values, 64)[0].tolist()
    expected = values.min(), values.max(), values.sum(), values @ values
    assert (histogram.min, histogram.max, histogram.sum, histogram.sum_squares) == pytest.approx(
        expected
    )


NUMBERS = torch.randn(400, 500, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "tensor",
    [
        NUMBERS.double().requires_grad_(),
        NUMBERS.T,
        NUMBERS.bfloat16(),
        NUMBERS.half() * 30_000,
        NUMBERS.log(),
        NUMBERS > 1,
        torch.arange(65),
        NUMBERS.relu().to_sparse(),
    ],
)
def test_a_tensor_is_binned_without_numpy_and_stays_as_it_was(tensor, monkeypatch):
    run, before = hub.init(report_to="none"), tensor.clone()
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "numpy", None)
        run.log_histogram("h", tensor)
    assert_is_of(histograms(hub.read_run(run.id))["h", 0], tensor.to_dense())
    torch.testing.assert_close(tensor, before, equal_nan=True)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    done = torchrun(torch_sharded_watch.__file__, folder)
    runs = {run.id: histograms(run) for run in hub.list_runs(folder / "hub_runs")}
    return runs, done.stderr


def tensors():
    for name, parameter in torch_sharded_watch.backward(Net()).named_parameters():
        yield f"parameters/{name}", parameter
        yield f"gradients/{name}", parameter.grad


@pytest.mark.parametrize("name", ["fsdp2", "replicas", "fsdp1", "known-to-the-first"])
def test_two_ranks_give_the_histograms_of_the_whole_model(job, name):
    found = job[0][name]
    assert found.keys() == {(key, step) for key, _ in tensors() for step in (1, 101)}
    for key, tensor in tensors():
        assert_is_of(found[key, 1], tensor)


def test_an_adapter_on_the_first_rank_alone_logs_its_shard_and_waits_for_nobody(job):
    for key, tensor in tensors():
        assert_is_of(job[0]["alone"][f"{key} (shard 0)", 1], tensor.chunk(2)[0])


def test_a_sharded_tensor_that_one_rank_logs_is_dropped_with_the_remedy(job):
    assert "Dropped the histogram 'sharded': it is sharded. Call its full_tensor()" in job[1]
