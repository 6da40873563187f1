"""A Flink cluster on this machine, with no Docker: a JobManager, TaskManagers and a worker pool, all on loopback."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from beam_pipeline.runners.engine import LaunchError
from beam_pipeline.runners.flink.rest import FlinkCluster

FLINK_VERSION = "2.2.1"
POOL_PORT = 50000
_START_SECONDS = 120
_PROCESS_LIST = "processes.json"


def install_flink(folder: Path, version: str) -> Path:
    """Fetches Flink's own packages from PyPI, and only unpacks them. Installing them would downgrade Beam."""
    home = folder / f"flink-{version}"
    if home.exists():
        return home
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        packages = [f"apache-flink-libraries=={version}", f"apache-flink=={version}"]
        command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, *packages]
        if subprocess.run(command, check=False).returncode:
            raise LaunchError(f"pip cannot fetch Flink {version}. Give --flink_home, the folder of a Flink you have.")
        for path in Path(scratch).glob("*.whl"):
            with zipfile.ZipFile(path) as wheel:
                wanted = tuple(f"pyflink/{part}/" for part in ("lib", "bin", "conf"))
                wheel.extractall(scratch, [name for name in wheel.namelist() if name.startswith(wanted)])
        for script in Path(scratch, "pyflink/bin").iterdir():
            script.chmod(0o755)
        Path(scratch, "pyflink").rename(home)
    return home


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _configuration(folder: Path, port: int) -> dict[str, object]:
    hosts = ["jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"]
    return dict.fromkeys([*hosts, "rest.address", "rest.bind-address"], "127.0.0.1") | {
        "rest.port": port,
        "jobmanager.rpc.port": _free_port(),
        "jobmanager.memory.process.size": "1600m",
        "taskmanager.memory.process.size": "1728m",
        "taskmanager.numberOfTaskSlots": 1,
        "io.tmp.dirs": str(folder),
        # So that a job outlives a TaskManager, and soon notices that one has gone. Any failure is tried again.
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": 1,
        "heartbeat.interval": "2 s",
        "heartbeat.timeout": "20 s",
    }


def _write_configuration(folder: Path, home: Path, port: int) -> Path:
    """Copies Flink's conf/ folder, puts our settings into the copy, and gives its path."""
    conf = folder / "conf"
    shutil.copytree(home / "conf", conf, dirs_exist_ok=True)
    stock = (conf / "config.yaml").read_text().splitlines()
    java_options = [line.split(": ", 1)[1] for line in stock if line.strip().startswith("all: --add")]
    write_settings(conf, _configuration(folder, port) | {"env.java.opts.all": " ".join(java_options)})
    return conf


def write_settings(folder: Path, settings: dict[str, object]) -> None:
    (folder / "config.yaml").write_text("".join(f"{name}: {json.dumps(value)}\n" for name, value in settings.items()))


def start_cluster(folder: Path, home: Path, port: int, pool_port: int, task_managers: int) -> None:
    if not shutil.which("java") and not os.environ.get("JAVA_HOME"):
        raise LaunchError("Flink needs Java 11 or later, and there is no java on PATH or in JAVA_HOME.")
    if _running(folder):
        raise LaunchError(f"A cluster is already running from {folder}. Stop it first.")
    for wanted in (port, pool_port):
        if _answers(wanted):
            raise LaunchError(f"Port {wanted} is in use. Choose another with --port or --pool_port.")
    logs = folder / "logs"
    conf = _write_configuration(folder, home, port)
    logs.mkdir(exist_ok=True)
    environment = os.environ | {"FLINK_CONF_DIR": str(conf), "FLINK_LOG_DIR": str(logs)}

    commands = {"jobmanager": [str(home / "bin/jobmanager.sh"), "start-foreground"]}
    for number in range(1, task_managers + 1):
        commands[f"taskmanager-{number}"] = [str(home / "bin/taskmanager.sh"), "start-foreground"]
    commands["worker-pool"] = [sys.executable, "-m", "beam_pipeline.runners.worker_pool", str(pool_port)]
    processes = {}
    try:
        for name, command in commands.items():
            with (logs / f"{name}.out").open("wb") as log:
                processes[name] = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, start_new_session=True
                )
            started = {name: [process.pid, _start_time(process.pid)] for name, process in processes.items()}
            (folder / _PROCESS_LIST).write_text(json.dumps(started))
        deadline = time.monotonic() + _START_SECONDS
        while not (_answers(pool_port) and _slots(port) == task_managers):
            if time.monotonic() > deadline or any(process.poll() is not None for process in processes.values()):
                raise LaunchError(f"The cluster did not start. Its logs are in {logs}.")
            time.sleep(0.3)
    except BaseException:
        stop_cluster(folder)
        raise


def stop_cluster(folder: Path) -> int:
    """Gives the number of processes that it ended."""
    count = len(_running(folder))
    for ending in (signal.SIGTERM, signal.SIGKILL):
        for pid in _running(folder):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, ending)
        deadline = time.monotonic() + 10
        while _running(folder) and time.monotonic() < deadline:
            time.sleep(0.2)
    (folder / _PROCESS_LIST).unlink(missing_ok=True)
    return count


def _running(folder: Path) -> list[int]:
    """An id alone may have passed to another process since, so the start time must match too."""
    listed = json.loads((folder / _PROCESS_LIST).read_text()) if (folder / _PROCESS_LIST).exists() else {}
    return [pid for pid, started in listed.values() if started and _start_time(pid) == started]


def _start_time(pid: int) -> str:
    command = ["ps", "-o", "stat=,lstart=", "-p", str(pid)]
    fixed = os.environ | {"LC_ALL": "C", "TZ": "UTC"}
    output = subprocess.run(command, capture_output=True, text=True, env=fixed).stdout
    state, _, started = output.strip().partition(" ")
    return "" if state.startswith("Z") else started.strip()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _slots(port: int) -> int:
    try:
        return int(FlinkCluster(f"127.0.0.1:{port}").overview()["slots-total"])
    except LaunchError:
        return 0
