"""What needs an NVIDIA GPU: `python dev.py test -e gpu`. Without one, these fail."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorboard_backend
import torch

import hub
from hub.testing import run_python, wait_until

sys.path.append(str(Path(__file__).parents[2] / "plugins" / "hub-torch" / "tests"))
import torch_toys as toys


def cuda(value, **options):
    return torch.tensor(value, device="cuda", **options)


def transfers(call):
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile:
        call()
    return sum("Memcpy DtoH" in event.name for event in profile.events())


def histograms(run_id):
    return [event for event in hub.read_run(run_id).events() if isinstance(event, hub.Histogram)]


def test_ten_tensors_take_one_transfer():
    values = {f"x{index}": cuda(index / 4, requires_grad=True) * 2 for index in range(10)}
    with hub.init(report_to="tensorboard") as run:
        assert transfers(lambda: [value.item() for value in values.values()]) == 10
        assert transfers(lambda: run.log(values, 1)) == 1
    assert tensorboard_backend.scalars(run.id) == {f"x{i}": [(1, i / 2)] for i in range(10)}


def test_tensors_of_every_dtype_keep_their_numbers():
    dtypes = [torch.bfloat16, torch.half, torch.double, torch.float8_e4m3fn, torch.uint8]
    values = {f"{dtype}/{n}": cuda([float(n)]).to(dtype) for dtype in dtypes for n in (2, 3)}
    expected = {key: float(key[-1]) for key in values}
    more = {"count": 2**40 + 1, "rows": 5, "flag": True, "inf": math.inf}
    with hub.init(report_to="none") as run:
        run.log(values | {key: cuda(value) for key, value in more.items()}, cuda(7))
        run.log({"many": cuda([1.0, 2.0]), "nested": {"a": cuda(1.0), "b": torch.tensor(2.0)}})
    rows = [(row.step, row.values) for row in hub.read_run(run.id).rows()]
    assert rows == [(7, expected | more), (8, {"nested/a": 1, "nested/b": 2})]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.half, torch.int64])
def test_a_histogram_is_the_one_that_the_cpu_gives(dtype):
    numbers = (torch.randn(9_000_000) * 100).to(dtype)
    if dtype.is_floating_point:
        numbers[:2] = torch.tensor([math.nan, math.inf])
    with hub.init(report_to="none") as run:
        run.log_histogram("cpu", numbers)
        run.log_histogram("gpu", numbers.cuda())
    cpu, gpu = histograms(run.id)
    assert sum(gpu.counts) == numbers.isfinite().sum()
    assert (gpu.min, gpu.max, gpu.edges) == (cpu.min, cpu.max, cpu.edges)
    assert gpu.counts == pytest.approx(cpu.counts, abs=20)
    assert gpu.sum_squares == pytest.approx(cpu.sum_squares, rel=1e-4)


def test_an_image_and_a_table_are_taken_from_the_gpu():
    from PIL import Image

    with hub.init(report_to="none") as run:
        run.log_image("red", cuda([1.0, 0, 0]).view(3, 1, 1).expand(3, 5, 6).bfloat16())
        run.log_table("rows", {"loss": cuda([0.5, 0.25]), "best": [cuda(1), cuda(0)]})
    record = hub.read_run(run.id)
    (image,) = (event for event in record.events() if isinstance(event, hub.Image))
    assert (np.asarray(Image.open(record.file(image))) == [255, 0, 0]).all()
    assert record.table("rows").rows == [[0.5, 1], [0.25, 0]]


def test_the_gpus_figures_are_those_of_nvidia_smi():
    query = ["nvidia-smi", "--id=0", "--format=csv,noheader,nounits"]
    query.append("--query-gpu=memory.used,memory.total,temperature.gpu")
    held = torch.ones(2**30, device="cuda")
    with hub.init(report_to="none", capture={"system": True}) as run:

        def samples():
            return [e.values for e in hub.read_run(run.id).events() if isinstance(e, hub.System)]

        wait_until(samples)
        used, total, celsius = map(float, subprocess.check_output(query).split(b","))
    figures = samples()[0]
    assert held.nbytes / 2**30 < figures["gpu/0/memory_gib"]
    assert figures["gpu/0/memory_gib"] == pytest.approx(used / 1024, abs=0.05)
    assert figures["gpu/0/memory_percent"] == pytest.approx(100 * used / total, abs=0.1)
    assert figures["gpu/0/celsius"] == pytest.approx(celsius, abs=5)
    assert 0 <= figures["gpu/0/percent"] <= 100
    assert figures["gpu/0/power_watts"] > 0


def test_a_run_makes_no_cuda_context():
    script = """
    import hub, torch
    with hub.init(report_to="tensorboard", capture={"system": True}) as run:
        run.log({"loss": torch.tensor(1.0)})
    assert not torch.cuda.is_initialized()
    """
    assert run_python(script).returncode == 0


def test_a_device_side_assertion_costs_only_the_tensors():
    script = """
    import hub, torch
    run = hub.init(id="broken", report_to="none")
    good = torch.ones((), device="cuda")
    bad = torch.ones(2, device="cuda")[torch.tensor([5], device="cuda")]
    run.log({"good": good, "bad": bad, "lr": 0.5})
    """
    assert "Dropped 'bad'" in run_python(script).stderr
    assert hub.read_run("broken").summary == {"lr": 0.5}


def test_the_trainer_ends_at_the_weights_that_the_cpu_gives():
    weights = []
    for device in ("cpu", None):
        model = toys.Net(norm=True)
        options = {"gradient_accumulation_steps": 2, "grad_max_norm": 0.5, "device": device}
        trainer = toys.trainer_for(model, compute_metrics=toys.accuracy, **options)
        result = trainer.train_and_evaluate(toys.loader(), toys.loader(10), toys.sgd(model))
        weights.append((toys.weights(model.cpu()), result.metrics))
    assert trainer.device.type == "cuda"
    (on_cpu, cpus), (on_gpu, gpus) = weights
    toys.assert_same(on_gpu, on_cpu, 1e-9)
    for key in ("train/loss", "train/grad_norm", "eval/loss", "eval/accuracy"):
        assert gpus[key] == pytest.approx(cpus[key])


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_the_trainer_learns_and_is_watched_in_each_precision(precision):
    model = toys.Net(dtype=torch.float32)
    options = {"precision": precision, "watch": "all", "num_epochs": 8, "device": "cuda"}
    trainer = toys.trainer_for(model, compute_metrics=toys.accuracy, **options)
    data = toys.loader(240, 16, torch.float32, pin_memory=True, num_workers=2)
    result = trainer.train_and_evaluate(data, data, toys.sgd(model))
    assert result.metrics["eval/accuracy"] > 0.9
    found = histograms(trainer.run.id)
    sizes = {name: value.numel() for name, value in model.named_parameters()}
    for kind in ("gradients", "parameters"):
        counted = {e.key: sum(e.counts) for e in found if e.key.startswith(kind) and e.step > 1}
        assert counted == {f"{kind}/{name}": size for name, size in sizes.items()}
    assert max(abs(e.max) for e in found) < 100  # Without fp16's loss scale.


def test_a_resume_gives_the_weights_of_an_unbroken_training():
    whole, _ = toys.everything_on(toys.loader(shuffle=True), device="cuda", log_dir="whole")
    with pytest.raises(ZeroDivisionError):
        toys.everything_on(toys.loader(shuffle=True), device="cuda", callbacks=[toys.CrashAt(5)])
    resumed, result = toys.everything_on(
        toys.loader(shuffle=True), seed=1, device="cuda", resume_from="latest"
    )
    toys.assert_same(resumed.model, whole.model)
    toys.assert_same(resumed.evaluation_model, whole.evaluation_model)
    on_cpu = toys.trainer_for(toys.Net(dropout=0.3, norm=True))
    on_cpu.load_checkpoint(result.last_checkpoint)
    toys.assert_same(on_cpu.model, whole.model.cpu())


def test_inference_runs_on_the_gpu():
    trainer = toys.trainer_for(toys.Net(), device="cuda")

    def to_batch(raw):
        return torch.full((1, 4), float(raw), dtype=torch.float64)

    expected = toys.Net()(to_batch(2))["logits"]
    torch.testing.assert_close(trainer.predict(2, to_batch)["logits"].cpu(), expected)
    report = trainer.evaluate_inference_latency([1] * 20, to_batch)
    assert (len(report["examples"]), report["device"][:4]) == (20, "cuda")


def test_ddp_and_fsdp_are_trained_and_watched_over_nccl():
    Path("job.py").write_text(f"""
import sys; sys.path.append({str(Path(toys.__file__).parent)!r})
import torch, torch_toys as toys
from torch.distributed.fsdp import fully_shard
from hub.training import Lifecycle, Setup

torch.distributed.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(toys.Net().cuda())
trainer = toys.trainer_for(model, device=None, id="ddp", watch="all")
trainer.train_and_evaluate(toys.loader(), toys.loader(10), toys.sgd(model))
trainer.finish()
model = fully_shard(toys.Net().cuda())
lifecycle = Lifecycle("torch", id="fsdp", report_to="none", watch="all")
lifecycle.begin(Setup(model=model, rank=0))
model(*(each.cuda() for each in toys.points(8).tensors))["loss"].backward()
lifecycle.gradients_ready(1)
torch.distributed.destroy_process_group()
""")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=1"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, *meeting, "job.py"], check=True)
    elements = sum(each.numel() for each in toys.Net().parameters())
    for run_id in ("ddp", "fsdp"):
        assert sum(sum(each.counts) for each in histograms(run_id)) == 2 * elements
    assert hub.read_run("ddp").status == "finished"


def test_transformers_is_tracked_and_watched_in_fp16():
    from tiny_transformers import make_trainer

    from hub_transformers import HubCallback

    callback = HubCallback(report_to="tensorboard", watch="all", id="bert")
    trainer = make_trainer(callback, use_cpu=False, fp16=True, report_to="none")
    trainer.train()
    callback.finish()
    losses = [(row["step"], row["loss"]) for row in trainer.state.log_history if "loss" in row]
    stored = tensorboard_backend.scalars("bert")["train/loss"]
    assert dict(stored) == pytest.approx(dict(losses))
    gradients = [each for each in histograms("bert") if each.key.startswith("gradients/")]
    assert 0 < max(each.max for each in gradients) < 10  # Without the loss scale.


def test_lightning_is_tracked_and_watched_in_fp16():
    import lightning

    from hub_lightning import HubLogger

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.losses = toys.Net(dtype=torch.float32), []

        def training_step(self, batch, index):
            self.log("loss", loss := self.net(*batch)["loss"])
            self.losses.append(loss.item())
            return loss

        def configure_optimizers(self):
            return toys.sgd(self)

    logger = HubLogger(report_to="none", watch="gradients", id="lit")
    options = {"precision": "16-mixed", "log_every_n_steps": 1, "enable_checkpointing": False}
    trainer = lightning.Trainer(max_epochs=1, accelerator="gpu", logger=logger, **options)
    trainer.fit(module := Module(), toys.loader(dtype=torch.float32))
    history = hub.read_run("lit").history("train/loss")
    assert [point.value for point in history] == pytest.approx(module.losses)
    assert 0 < max(each.max for each in histograms("lit")) < 10  # Without the loss scale.
