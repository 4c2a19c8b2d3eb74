"""A real Temporal server on loopback, and workers that share nothing with a project but its git remote."""

import shutil
import socket
import subprocess
from pathlib import Path

from tests.support.project import Project, wait_until

_INSTALLED = Path(__file__).parents[2] / ".tools/temporal/bin"


def temporal_program():
    return shutil.which("temporal", path=_INSTALLED) or shutil.which("temporal")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._folder = folder
        self._process = None

    def start(self):
        command = [
            temporal_program(),
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            str(self.port),
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, env={"HOME": str(self._folder)}, **quiet)
        wait_until(lambda: self.ask("operator", "namespace", "describe", "--namespace", "default").returncode == 0)

    def ask(self, *arguments):
        command = [temporal_program(), *arguments, "--address", self.address]
        return subprocess.run(command, env={"HOME": str(self._folder)}, capture_output=True, text=True)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()


class Cluster:
    def __init__(self, project, server):
        self.project = project
        self.server = server
        self.remote = project.base / "remote.git"
        self.machines = []
        project.git("init", "-q", "--bare", str(self.remote))
        project.git("remote", "add", "origin", str(self.remote))

    def worker(self, body, *arguments, env=None, prepare=lambda machine: None):
        """Each has its own home, state and folder. Their agents note their calls in the project's list."""
        base = self.project.base / f"machine-{len(self.machines)}"
        base.mkdir()
        machine = Project(base)
        machine.env |= env or {}
        prepare(machine)
        self.machines.append(machine)
        command = self.project.agent_command(body, base.name)
        machine.process = machine.start("worker", "--temporal", self.server.address, "--agent-cmd", command, *arguments)
        return machine

    def coordinator(self, *arguments):
        return self.project.start("run", 100, "--temporal", self.server.address, *arguments)

    def reject_pushes(self, condition):
        """Has the remote decline each ref for which this shell condition holds. It sees `$ref`."""
        script = f"""
            while read old new ref; do
                case $new in *[!0]*) if {condition}; then echo "Policy 7 forbids this."; exit 1; fi;; esac
            done
        """
        (self.remote / "hooks").mkdir(exist_ok=True)
        self.project.program("pre-receive", script, self.remote / "hooks")

    def refs(self):
        return self.project.git("ls-remote", "origin")

    def stop(self):
        for machine in self.machines:
            machine.end_processes()
            machine.process.wait()
