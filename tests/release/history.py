"""Makes a history with a little of everything in it, and turns it into the form of `history-N.json`."""

import sqlite3

from tests.support.project import story, wait_until

AGENT = """
    if task == "S1" and attempt == 1:
        write("bad"); complete()
    elif task == "S1":
        os.remove("bad"); write("S1.txt"); complete(learnings=["Bad files fail the check"])
    elif task == "S2":
        write("parked.txt"); blocked("a password")
    else:
        write("half.txt"); write("prd.json", "{"); hang()
"""


def make_history(project):
    """A finished story, a parked one, a note, a job, and a run that was killed in mid-attempt."""
    project.git("init", "-q", "-b", "trunk")
    project.prd(1, 2, 3)
    project.write("mine.txt")
    project.program("scripted", f"exec {project.agent_command(AGENT)}")
    project.configure(agentCmd="scripted", checks=["test ! -e bad"])
    project.ralph("run", "2")
    project.prd(story(1, passes=True), 2, story(3, priority=0), commit=False)
    project.ralph("memory", "add", "A note of mine")
    project.ralph("job", "shell", "echo from a job")
    wait_until(lambda: project.ralph("job", "list", "--json").json[0]["status"] == "completed")
    process = project.start("run")
    project.wait_for_agent()
    process.kill()
    process.communicate()
    wait_until(lambda: not project.processes())


def dump(project):
    """Plain text, so that a change to a recording shows in review."""
    history = sqlite3.connect(project.base / "state/history.db")
    names = [name for (name,) in history.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    tables = [name for name in names if not name.startswith(("sqlite_", "memory_index"))]
    schema = history.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid")
    return {
        "version": history.execute("PRAGMA user_version").fetchone()[0],
        "schema": [sql for name, sql in schema if not name.startswith(("sqlite_", "memory_index_"))],
        "rows": {
            table: [[_encoded(value) for value in row] for row in history.execute(f"SELECT * FROM {table}")]
            for table in tables
        },
        "held": _encoded(next(project.base.glob("state/trees/*/held")).read_bytes()),
        "commits": project.git("fast-export", "--all"),
        "files": {file.name: file.read_text() for file in project.path.iterdir() if file.is_file()},
    }


def _encoded(value):
    return {"latin-1": value.decode("latin-1")} if isinstance(value, bytes) else value
