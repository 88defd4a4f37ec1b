"""Real ranks, started by mpirun on this host."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import minigrad as mg
from minigrad import distributed, nn
from minigrad.autograd import engine
from minigrad.distributed import launchers
from minigrad.runs.training import train
from runs_compared import FIXTURES, assert_close, metrics, saved_steps, wait_for_steps, weights

needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and importlib.util.find_spec("mpi4py")),
    reason="needs mpirun and the mpi extra",
)
ON_THIS_HOST = {
    "NCCL_SOCKET_IFNAME": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}
TRAIN = "-m", "minigrad", "train"
APART = FIXTURES / "ranks_apart.py"
ON_ONE_CARD = FIXTURES / "nccl_on_one_card.py", "train"
# Four updates give both ranks the same shapes. In the fifth, one rank alone meets a new shape.
UNEVEN = "sizes=[3, 3, 3, 3, 3, 3, 3, 3, 3, 5]"


def launch(ranks, *arguments):
    command = ["mpirun", "-n", str(ranks), sys.executable, *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(command, env=os.environ | ON_THIS_HOST, text=True, **streams)


def finish(job, succeeds=True, seconds=200):
    try:
        output = "".join(job.communicate(timeout=seconds))
    except subprocess.TimeoutExpired:
        job.terminate()
        pytest.fail(f"The ranks had not ended after {seconds} s:\n{''.join(job.communicate())}")
    finally:
        job.terminate()
    assert (job.returncode == 0) == succeeds, output
    return output


def replays(output):
    counts = [int(count) for count in re.findall(r"Replays: (\d+)", output)]
    assert len(counts) == 2, output
    return counts


def test_gradients_are_announced_while_the_pass_goes_on():
    class Listener:
        def gradient_is_ready(self, leaf):
            events.append([x.grad is not None for x in (first, last)])

        def backward_has_ended(self):
            events.append("ended")

    first, last = (mg.ones(2, requires_grad=True) for _ in range(2))
    events, listener = [], Listener()
    engine.listeners[listener] = None
    (hidden := first * 3).register_hook(lambda _: events.append("hidden"))
    (hidden * last * last).sum().backward()
    del engine.listeners[listener]
    assert events == [[False, True], "hidden", [True, True], "ended"]


def test_a_process_on_its_own_needs_no_launcher():
    model = distributed.DistributedDataParallel(nn.Linear(2, 1))
    with model.no_sync():
        model(mg.ones(2)).backward()
    distributed.all_reduce(model.module.weight.grad)
    assert model.module.weight.grad.tolist() == [[1, 1]]
    assert (distributed.get_rank(), distributed.get_world_size()) == (0, 1)


@needs_mpi
def test_a_users_loop_on_three_ranks(device):
    output = finish(launch(3, FIXTURES / "own_loop.py", device))
    assert "HostSummer" in output or mg.cuda.device_count() >= 3


@needs_mpi
@pytest.mark.gpu
def test_nccl_replays_inside_the_graph():
    assert "Communicator replayed" in finish(launch(1, FIXTURES / "own_loop.py", "cuda", "nccl"))


@needs_mpi
@pytest.mark.gpu
@pytest.mark.parametrize("batches", [1, 2])
def test_nccl_on_one_rank_changes_no_bit(config, batches):
    settings = ["device=cuda", "training.steps=8", f"training.accumulate={batches}"]
    start = "from minigrad import distributed; distributed.init_process_group('nccl')"
    start += "; from minigrad.cli.main import main"
    finish(launch(1, "-c", f"{start}; exit(main())", "train", config, *settings))
    assert weights(Path("run")) == weights(train(config, [*settings, "output=alone"]))


@needs_mpi
@pytest.mark.parametrize(("ranks", "batches"), [(2, 2), (4, 4), (2, 3)])
def test_ranks_make_the_updates_of_a_single_process(config, device, ranks, batches):
    # Batches differ in their numbers of tokens, and an epoch's last one is short.
    settings = [f"device={device}", "precision=float32", "model.dropout=0", "training.steps=5"]
    settings += ["optimizer={name: sgd, lr: 1, momentum: 0.9}"]
    accumulate = [f"training.accumulate={batches}"]
    finish(launch(ranks, *TRAIN, config, *settings, *(accumulate if batches != ranks else [])))
    alone = train(config, [*settings, *accumulate, "output=alone"])
    assert_close(Path("run"), alone, 1e-5)
    for key in ("loss", "gradient_norm"):
        expected = [line[key] for line in metrics(alone)]
        assert [line[key] for line in metrics(Path("run"))] == pytest.approx(expected, rel=1e-5)


@needs_mpi
def test_a_killed_rank_ends_the_job_and_the_run_resumes(fit, caplog):
    settings = ["model.dropout=0.2", "sizes=[3, 5, 6]", "spoilt=[2]", "training.checkpoint_every=5"]
    run, endless = Path("run"), "training.steps=1000000"
    for number in (signal.SIGKILL, signal.SIGTERM):
        job = launch(2, *TRAIN, fit, *settings, endless)
        wait_for_steps(job, 12)
        os.kill(int(Path("rank-1.pid").read_text()), number)
        output = finish(job, succeeds=False)
    step = max(saved_steps(run))
    assert f"Saved step {step}." in output

    settings.append(f"training.steps={step + 3}")
    finish(launch(2, *TRAIN, fit, *settings))
    finish(launch(2, *TRAIN, fit, *settings, "output=straight"))
    assert (weights(run), metrics(run)) == (weights(Path("straight")), metrics(Path("straight")))

    train(fit, [*settings, f"training.steps={step + 5}"])
    assert "the number of ranks was 2 and is now 1" in caplog.text
    assert "An update took" not in caplog.text
    output = finish(launch(3, *TRAIN, fit, *settings, f"training.steps={step + 7}"))
    assert "An update took 2 batch(es), and takes 3" in output
    assert [line["step"] for line in metrics(run)] == list(range(1, step + 8))


@needs_mpi
def test_an_error_on_one_rank_ends_all(fit):
    job = launch(2, *TRAIN, fit, "training.accumulate=1")
    assert finish(job, succeeds=False).count("each of the 2 ranks needs a batch") == 1
    assert job.returncode == 2
    script = (
        "import minigrad.distributed as d; d.init_process_group(); 1 / d.get_rank(); d.barrier()"
    )
    assert "ZeroDivisionError" in finish(launch(2, "-c", script), succeeds=False)


@needs_mpi
def test_ranks_are_on_their_own_after_their_group_ends():
    script = (
        "import minigrad.distributed as d; d.init_process_group(); rank = d.get_rank(); "
        "d.destroy_process_group(); rank and d.barrier(); "
        "assert (d.is_initialized(), d.get_world_size()) == (False, 1)"
    )
    finish(launch(2, "-c", script))


@needs_mpi
def test_collectives_that_do_not_match_raise_and_long_ones_go_in_pieces():
    finish(launch(2, APART, "recoverable"))


@needs_mpi
def test_a_rank_that_never_comes_ends_the_job():
    output = finish(launch(2, APART, "stall"), succeeds=False, seconds=60)
    assert "the barrier waited" in output
    assert "rank 0 has waited 1 s for the others in an all_reduce" in output


@needs_mpi
def test_a_rank_that_leaves_early_ends_the_job():
    output = finish(launch(2, APART, "leave"), succeeds=False, seconds=60)
    assert "rank 1 has reached the end of its program" in output


@needs_mpi
def test_the_trainer_goes_on_when_only_one_rank_could_replay(fit):
    finish(launch(2, APART, "train", fit, UNEVEN))
    assert_close(Path("run"), train(fit, [UNEVEN, "training.accumulate=2", "output=alone"]), 1e-6)


@pytest.mark.parametrize(
    ("variables", "terminal", "ranks"),
    [
        ({}, True, 1),  # typed into an interactive shell
        ({"PMI_SIZE": "4"}, True, 1),  # where PMI-2 is Slurm's default
        ({}, False, 4),  # srun, with a script around Python
        ({"SLURM_TASK_PID": "self"}, True, 4),  # srun --pty python
        ({"OMPI_COMM_WORLD_SIZE": "2"}, True, 2),
        ({"PMI_SIZE": "3", "MPI_LOCALNRANKS": "3"}, True, 3),
    ],
)
def test_a_command_in_slurms_interactive_shell_is_alone(variables, terminal, ranks, monkeypatch):
    for name, value in ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_TASK_PID": "0"} | variables).items():
        monkeypatch.setenv(name, value.replace("self", str(os.getpid())))
    monkeypatch.setattr(os, "ctermid", lambda: os.devnull if terminal else "no terminal")
    assert launchers.count_launched() == ranks


def test_a_timeout_must_be_a_number(monkeypatch):
    monkeypatch.setenv("MINIGRAD_TIMEOUT", "1h")
    with pytest.raises(RuntimeError, match=r"MINIGRAD_TIMEOUT is '1h'.*seconds"):
        distributed.init_process_group("mpi")


@needs_mpi
@pytest.mark.gpu
def test_two_nccl_ranks_with_uneven_batches_make_the_updates_of_one_process(fit, monkeypatch):
    monkeypatch.setenv("MINIGRAD_TIMEOUT", "25")
    settings = [UNEVEN, "training.steps=10"]
    output = finish(launch(2, *ON_ONE_CARD, fit, *settings, "device=cuda"), seconds=45)
    assert all(0 < count < 4 for count in replays(output)), output  # none after the ranks differ
    alone = train(fit, [*settings, "training.accumulate=2", "output=alone"])
    assert_close(Path("run"), alone, 1e-5)


@needs_mpi
@pytest.mark.gpu
def test_two_nccl_ranks_resume_bit_for_bit_after_one_is_killed(fit, monkeypatch):
    monkeypatch.setenv("MINIGRAD_TIMEOUT", "25")
    settings = ["device=cuda", "model.dropout=0.2", "sizes=[3, 5]", "training.checkpoint_every=5"]
    run, straight, deadline = Path("run"), Path("straight"), time.monotonic() + 30
    job = launch(2, *ON_ONE_CARD, fit, *settings, "training.steps=1000000")
    while not saved_steps(run) and job.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)
    if saved_steps(run) and job.poll() is None:
        os.kill(int(Path("rank-1.pid").read_text()), signal.SIGKILL)
    output = finish(job, succeeds=False, seconds=10)
    assert saved_steps(run), output

    step = max(saved_steps(run))
    settings.append(f"training.steps={step + 4}")
    output = finish(launch(2, *ON_ONE_CARD, fit, *settings), seconds=30)
    assert f"Resuming after step {step}." in output, output
    assert all(replays(output)), output
    output += finish(launch(2, *ON_ONE_CARD, fit, *settings, "output=straight"), seconds=30)
    assert (weights(run), metrics(run)) == (weights(straight), metrics(straight)), output


def test_a_wrapped_model_may_name_its_device(device):
    layer = nn.Linear(2, 1).to(device)
    model = distributed.DistributedDataParallel(
        layer, [device], device, find_unused_parameters=True
    )
    assert mg.equal(model(mg.ones(1, 2)), layer(mg.ones(1, 2, device=device)))
    with pytest.raises(ValueError, match="move the model"):
        distributed.DistributedDataParallel(layer, ["meta"])
