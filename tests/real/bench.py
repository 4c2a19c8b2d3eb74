"""A git project, a scripted model and the real programs, with nothing else in reach."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from tests.real import programs
from tests.real.model import ScriptedModel
from tests.real.network import Network

_TIMEOUT = 200


class Bench:
    def __init__(self, folder: Path, network: Network, model: ScriptedModel, *, own_retries: bool) -> None:
        self.model = model
        self.env = programs.environment(folder / "home", model.url, own_retries=own_retries)
        self.project = folder / "project"
        self.project.mkdir()
        self.network = network
        self.git("init", "--initial-branch=main")
        self.commit({"README.md": "A project\n"})

    def start(self, *command: str, **options: Any) -> subprocess.Popen[str]:
        """Starts any program in the project, on the model's network."""
        argv = [*self.network.enter, *command]
        env = self.env | {"PWD": str(self.project)}
        return subprocess.Popen(argv, cwd=self.project, env=env, text=True, **options)

    def run(self, *command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        with self.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=_TIMEOUT)
            finally:
                process.kill()
        print(stderr, stdout, sep="", end="")  # For pytest to show if the test fails.
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def ralph(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run(sys.executable, "-m", "ralph", *arguments)

    def events(self, kind: str) -> list[dict[str, Any]]:
        """The last run's events of one type."""
        return [event for event in json.loads(self.ralph("log", "--json").stdout)["events"] if event["type"] == kind]

    def git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=self.project, env=self.env, text=True).strip()

    def commit(self, files: dict[str, str | dict[str, Any]]) -> None:
        """Writes and commits the files, a dict as JSON."""
        for name, content in files.items():
            path = self.project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        self.git("add", "--", *files)
        self.git("commit", "--message", "Set up")


def prd(*titles: str) -> dict[str, Any]:
    stories = [
        {"id": f"US-{number:03}", "title": title, "priority": number, "passes": False}
        for number, title in enumerate(titles, 1)
    ]
    return {"project": "Greeter", "branchName": "ralph/greeter", "userStories": stories}
