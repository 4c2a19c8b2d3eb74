"""Makes the recordings that do not exist yet, with the current code: `python -m tests.release.record`.

A released recording is never made again. It is what later releases must still honour.
"""

import contextlib
import json
import tempfile
from pathlib import Path

from tests.release import history, snapshot, surface, unfinished
from tests.release.descriptions import as_text
from tests.support.project import Project


@contextlib.contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="ralph-") as scratch:
        project = Project(Path(scratch).resolve())
        project.configure()
        try:
            yield project
        finally:
            project.end_processes()


def record_history():
    with scratch_project() as project:
        history.make_history(project)
        recording = history.dump(project) | {"place": str(project.base)}
    if not (file := Path(__file__).with_name(f"history-{recording['version']}.json")).exists():
        file.write_text(json.dumps(recording, indent=1))


def record_surface():
    recording = json.loads(surface.RECORDING.read_text()) if surface.RECORDING.exists() else {}
    for name, describe in surface.PARTS.items():
        if name not in recording:
            with scratch_project() as project:
                project.git("init", "-q", "-b", "trunk")
                project.write("README.md", "A project.\n")
                project.commit("Start")
                recording[name] = describe(project)
            surface.RECORDING.write_text(as_text(recording) + "\n")


def record_unfinished():
    unfinished.RECORDINGS.mkdir(exist_ok=True)
    for name, leave in unfinished.STATES.items():
        if not (file := unfinished.RECORDINGS / f"{name}.json").exists():
            with scratch_project() as project:
                leave(project)
                file.write_text(as_text(snapshot.dump(project)) + "\n")


if __name__ == "__main__":
    record_history()
    record_surface()
    record_unfinished()
