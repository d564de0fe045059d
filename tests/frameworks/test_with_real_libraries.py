"""The core, with the real tensors, images, data loaders and kernels that it must never import."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import tensorboard_backend
import torch
import visualdl_backend
import wandb_backend
from jupyter_client.manager import start_new_kernel
from matplotlib.figure import Figure
from PIL import Image

import hub
from hub.testing import run_python, wait_until


def test_tensors_arrive_as_their_numbers_in_every_backend(mlflow_store):
    values = {
        "grad": torch.tensor([2.0], requires_grad=True) * 1.5,
        "bf16": torch.tensor(0.5, dtype=torch.bfloat16),
        "long": torch.tensor([[7]]),
        "bool": torch.tensor(True),
        "nested": {"half": torch.tensor(0.25).half()},
        "many": torch.ones(2),
    }
    with hub.init(report_to="mlflow,tensorboard,visualdl,wandb", finish_timeout=240) as run:
        run.log(values, torch.tensor(3))
    numbers = {"grad": 3, "bf16": 0.5, "long": 7, "bool": 1, "nested/half": 0.25}
    readers = [
        backend.scalars for backend in (tensorboard_backend, visualdl_backend, wandb_backend)
    ]
    for read in (mlflow_store.metrics, *readers):
        assert read(run.id) == {key: [(3, number)] for key, number in numbers.items()}


def test_tensors_on_a_device_are_fetched_together_and_exactly(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # The CPU stands in for one.
    floats = {f"x{index}": torch.full([1] * index, index / 4) for index in range(4)}
    counts = {"tokens": torch.tensor(2**40 + 1), "more": {"rows": torch.tensor([3])}}
    odd = {"meta": torch.ones(1, device="meta"), "complex": torch.tensor(1j), "many": torch.ones(2)}
    with hub.init(report_to="none") as run, torch.profiler.profile() as profile:
        run.log({**floats, "plain": 1, **counts, "weight": torch.nn.Parameter(torch.ones(()))})
    with hub.init(report_to="none") as other:
        other.log(odd | floats)
    calls = [event.name for event in profile.events()]
    assert (calls.count("aten::stack"), calls.count("aten::item")) == (2, 0)
    numbers = {"x0": 0, "x1": 0.25, "x2": 0.5, "x3": 0.75}
    rest = {"plain": 1, "tokens": 2**40 + 1, "more/rows": 3, "weight": 1}
    assert list(next(hub.read_run(run.id).rows()).values.items()) == [*(numbers | rest).items()]
    assert hub.read_run(other.id).summary == numbers


def red_figure():
    return Figure(figsize=(0.06, 0.05), dpi=100, facecolor="red")


def red_file():
    Image.new("RGB", (6, 5), "red").save("red.gif")
    return Path("red.gif")


def red_tensor():
    red = torch.tensor([1.0, 0, 0], requires_grad=True)
    return red.view(3, 1, 1).expand(3, 5, 6).bfloat16()


def red_cmyk():
    return Image.new("CMYK", (6, 5), (0, 255, 255, 0))


@pytest.mark.parametrize("make", [red_figure, red_file, red_tensor, red_cmyk])
def test_every_kind_of_image_is_stored_as_it_looks(make):
    with hub.init(report_to="tensorboard") as run:
        run.log_image("red", make())
    (stored,) = tensorboard_backend.events(run.id).Images("red")
    pixels = np.asarray(Image.open(io.BytesIO(stored.encoded_image_string)).convert("RGB"))
    assert np.array_equal(pixels, np.full((5, 6, 3), (255, 0, 0)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers_come_and_go_and_the_run_stays_open(fakes, method):
    done = run_python(f"""
        import torch, hub
        class Data(torch.utils.data.Dataset):
            def __init__(self, run): self.run = run
            def __len__(self): return 4
            def __getitem__(self, index):
                self.run.log({{"x": index}}, index)
                return index
        if __name__ == "__main__":
            run = hub.init(id="r", report_to="notebook")
            loader = torch.utils.data.DataLoader(
                Data(run), num_workers=2, multiprocessing_context={method!r}
            )
            list(loader)
            print(hub.read_run("r").status, run.flush(90))
    """)
    assert done.stdout == "running True\n"
    assert sorted(fakes.points("r")) == [(index, index) for index in range(4)]
    assert fakes.calls("r", "close") == [["finished"]]


def test_a_notebooks_run_outlasts_a_cell_that_raises_and_an_interrupt(fakes):
    manager, client = start_new_kernel(startup_timeout=240, cwd=os.getcwd())

    def cell(code):
        return client.execute_interactive(code, timeout=240, stop_on_error=False)["content"][
            "status"
        ]

    try:
        assert cell("import hub; run = hub.init(id='r', report_to='notebook')") == "ok"
        assert cell("run.log({'x': 0}); run.flush(90); 1 / 0") == "error"
        client.execute(
            "import time; open('asleep', 'w').close(); time.sleep(240)", stop_on_error=False
        )
        wait_until(Path("asleep").exists)
        manager.interrupt_kernel()
        assert cell("run.log({'x': 1}); assert run.flush(90)") == "ok"
        assert (hub.read_run("r").status, len(fakes.pids("r"))) == ("running", 1)
    finally:
        client.stop_channels()
        manager.shutdown_wait_time = 120
        manager.shutdown_kernel()
    assert wait_until(lambda: fakes.status("r")) == "finished"
    assert fakes.points("r") == [(0, 0), (1, 1)]
