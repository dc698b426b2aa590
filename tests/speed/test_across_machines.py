"""A Dask scheduler and two workers, each in a network namespace that reaches only the others."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

import oodometer

SCHEDULER = "tcp://10.0.0.1:8786"
SERVE = "distributed.cli.dask_scheduler", "--host", "10.0.0.1", "--no-dashboard"
WORK = f"distributed.cli.dask_worker {SCHEDULER} --no-nanny --no-dashboard --nthreads 1".split()
PLUGIN = """
    import os
    import signal

    def log(stage):
        with open("{log}", "a") as file:
            print(stage, os.environ.get("MACHINE"), file=file)

    @extractor("rows")
    class Rows(Extractor):
        def fit(self, training):
            log("fit")
            return dict(weights=np.random.default_rng(training.seed).random(12))
        def load(self, state, device):
            self.weights = state["weights"]
        def extract(self, batch):
            if os.environ.get("MACHINE", "").startswith("worker"):
                try:
                    open("{log}.killed", "x").close()
                except FileExistsError:
                    pass
                else:
                    log("killed")
                    os.kill(os.getpid(), signal.SIGKILL)
            log("extract")
            return Evidence(features=dict(x=batch.images[:, 0] @ self.weights))
"""


def ip(line):
    subprocess.run(["ip", *line.split()], check=True, capture_output=True)


@pytest.fixture
def start_on(tmp_path):
    """Starts a module on `hub`, `worker1` or `worker2`, which share a bridge and nothing else."""
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("needs root and iproute2, to make network namespaces")
    pytest.importorskip("distributed")
    spaces = {name: f"oodometer-{os.getpid()}-{name}" for name in ("hub", "worker1", "worker2")}
    hub = spaces["hub"]

    def start(name, *arguments, unshared=None, **options):
        (home := tmp_path / name).mkdir(exist_ok=True)
        own = dict.fromkeys(["HOME", "TMPDIR", "OODOMETER_CACHE"], str(home)) | {"MACHINE": name}
        command = [sys.executable, "-m", *arguments]
        if unshared:  # `netns exec` gives each process mounts of its own
            command = ["sh", "-c", 'mount -t tmpfs own "$0" && exec "$@"', unshared, *command]
        command = ["ip", "netns", "exec", spaces[name], *command]
        process = subprocess.Popen(command, cwd=home, env=os.environ | own, **options)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        try:
            for space in spaces.values():
                ip(f"netns add {space}")
                stack.callback(ip, f"netns delete {space}")
                ip(f"-n {space} link set lo up")
            ip(f"-n {hub} link add name switch up type bridge")
            ip(f"-n {hub} address add 10.0.0.1/24 dev switch")
            for number, name in enumerate(["worker1", "worker2"], 2):
                space = spaces[name]
                ip(f"-n {hub} link add name {name} type veth peer name wire netns {space}")
                ip(f"-n {hub} link set dev {name} master switch up")
                ip(f"-n {space} address add 10.0.0.{number}/24 dev wire")
                ip(f"-n {space} link set dev wire up")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"can't make a network of namespaces: {error.stderr.decode().strip()}")
        yield start


def test_the_serial_results_come_out_though_a_worker_is_killed_half_way(project, start_on):
    start_on("hub", *SERVE)
    workers = {name: start_on(name, *WORK) for name in ("worker1", "worker2")}
    log, out, shared = (project.folder / name for name in ("log", "across", "shared"))
    plugin = project.plugin(PLUGIN.format(log=log))
    project.edit('["stats"]', '["rows"]\nseeds = 4\ndrift = { arl0 = 20, streams = 1000 }')
    project.edit("monitors = []", 'monitors = ["shewhart"]')
    serial = project.run(plugins=[plugin])
    log.write_text("")

    command = "oodometer", "run", project.suite, "--plugin", plugin, "--out", out, "--cache", shared
    assert start_on("hub", *command, "--scheduler", SCHEDULER).wait(300) == 0

    across = oodometer.leaderboard(out)
    for table in ("scores", "detection", "drift"):
        assert len(expected := getattr(serial, table))
        assert getattr(across, table).to_csv() == expected.to_csv()
    events = [tuple(line.split()) for line in log.read_text().splitlines()]
    (victim,) = (machine for stage, machine in events if stage == "killed")
    assert workers.pop(victim).wait(10) == -9
    # The other worker took over, and left nothing to the process that started the run.
    assert set(events[events.index(("killed", victim)) + 1 :]) == {("extract", *workers)}
    assert "hub" not in {machine for _, machine in events}


def test_a_worker_with_a_cache_of_its_own_is_named_and_costs_no_result(project, start_on):
    out, cache = project.folder / "across", project.folder / "unshared"
    cache.mkdir()
    start_on("hub", *SERVE)
    start_on("worker1", *WORK, unshared=cache)
    command = "oodometer", "run", project.suite, "--out", out, "--cache", cache
    run = start_on("hub", *command, "--scheduler", SCHEDULER, stderr=subprocess.PIPE, text=True)
    assert "doesn't share the cache" in run.communicate(timeout=300)[1]
    assert run.returncode == 0
    assert oodometer.leaderboard(out).scores.equals(project.run().scores)
