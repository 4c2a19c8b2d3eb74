"""The job commands in a scratch project."""

import contextlib
import re
import sqlite3

import psutil

from tests.support.project import wait_until

# Leaves an orphan in a session of its own, and then makes the file "up".
SPAWNER = 'python3 -c \'import os, time; os.fork() or (os.setsid(), open("up", "w"), time.sleep(600))\'; sleep 600'


class Jobs:
    def __init__(self, project):
        self.project = project

    def __call__(self, *arguments):
        ran = self.project.ralph("job", *arguments)
        assert ran.code == 0, ran.err
        return ran.out

    def refusal(self, *arguments):
        ran = self.project.ralph("job", *arguments)
        assert (ran.code, ran.out) == (2, "")
        return ran.err

    def start(self, *arguments):
        return re.fullmatch(r"started in the background as job (\S+)\.\n", self(*arguments))[1]

    def result(self, *arguments):
        return self("output", self.start(*arguments), "--wait")

    def listed(self, *arguments):
        return {job["id"]: job for job in self.project.ralph("job", "list", "--json", *arguments).json}

    def query(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.project.base / "state/history.db")) as database:
            return database.execute(statement, values).fetchall()

    def supervisor(self, job_id):
        return self.process("SELECT process FROM jobs WHERE id = ?", job_id)

    def process(self, statement, *values):
        [(identity,)] = self.query(statement, *values)
        return psutil.Process(int(identity.partition("@")[0]))

    def stored(self):
        return b"".join(file.read_bytes() for file in (self.project.base / "state").rglob("*") if file.is_file())

    def wait_for_file(self, name="up"):
        wait_until(lambda: self.project.has(name))

    def wait_for_text(self, text):
        wait_until(lambda: self.query("SELECT 1 FROM job_text WHERE instr(piece, ?)", text.encode()))

    def wait_for_quiet(self):
        self.project.wait_until_nothing_runs(15)
