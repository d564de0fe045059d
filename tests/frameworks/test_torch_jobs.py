"""Plain `hub.init` on every rank, under torch's real launchers."""

import subprocess
import sys
import textwrap
from pathlib import Path

import hub
from hub.testing import run_python, wait_until


def test_under_torchrun_one_ranks_crash_fails_the_one_run(fakes):
    script = """
        import os, time, hub, torch.distributed as dist
        run = hub.init(report_to="notebook")
        dist.init_process_group("gloo")
        run.log({"x": dist.get_rank()} | ({"loss": 0.5} if dist.get_rank() else {}), 7)
        dist.barrier()
        assert dist.get_rank() == 0
        time.sleep(200)
    """
    Path("train.py").write_text(textwrap.dedent(script))
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run([*launcher, *meeting, "train.py"], capture_output=True, text=True)
    assert "AssertionError" in done.stderr
    (record,) = hub.list_runs()
    assert wait_until(lambda: fakes.status(record.id)) == record.status == "failed"
    assert (fakes.points(record.id), fakes.points(record.id, "loss")) == ([(7, 0)], [(7, 0.5)])


def test_spawned_ranks_without_variables_make_one_run(fakes):
    run_python("""
        import os, pickle, hub, torch.distributed as dist, torch.multiprocessing as mp
        def train(rank):
            store = f"file://{os.getcwd()}/store"
            dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
            run = hub.init(report_to="notebook")
            run.log({"x": rank}, 0)
            dist.barrier()
            pickle.loads(pickle.dumps(run)).log({f"from{rank}": rank}, 1)
            dist.barrier()
            dist.destroy_process_group()
        if __name__ == "__main__":
            mp.spawn(train, nprocs=2)
    """)
    (record,) = hub.list_runs()
    assert (record.summary, fakes.status(record.id)) == (
        {"x": 0, "from0": 0, "from1": 1},
        "finished",
    )
    assert fakes.points(record.id, "from1") == [(1, 1)]
