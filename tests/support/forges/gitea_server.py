"""A real Gitea on loopback, with the tests' users."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import httpx2

from tests.support.cluster import free_port
from tests.support.project import wait_until

PAGE_SIZE = 10  # Less than Ralph asks for, as an admin may set it.
_INSTALLED = Path(__file__).parents[3] / ".tools/gitea/bin"
_PASSWORD = "not-a-secret-1"
# The scopes that the docs ask for.
_RALPHS_SCOPES = ["read:user", "read:organization", "write:repository", "write:issue"]
_SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
DISABLE_WEBHOOKS = true
[repository]
DISABLE_MIGRATIONS = true
[git.config]
core.hooksPath = {folder}/hooks
core.fsync = none
[api]
MAX_RESPONSE_ITEMS = {page_size}
[mirror]
ENABLED = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
logger.router.MODE =
"""
# Gitea's own hooks start the whole program three times for each push, even for its internal ones, which they ignore.
_HOOK = """#!/bin/sh
[ "$GITEA_INTERNAL_PUSH" = true ] && exec cat >/dev/null
exec {command} hook {name}
"""


def gitea_program():
    return shutil.which("gitea", path=_INSTALLED) or shutil.which("gitea")


class GiteaServer:
    """`owner` is its admin, and owns the repositories."""

    def __init__(self, folder):
        self.folder, port = folder, free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.tokens = {}
        (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, port=port, page_size=PAGE_SIZE))
        self._command = [gitea_program(), "--config", str(folder / "app.ini")]
        (folder / "hooks").mkdir()
        for name in ("pre-receive", "proc-receive", "post-receive"):
            (folder / "hooks" / name).write_text(_HOOK.format(command=shlex.join(self._command), name=name))
            (folder / "hooks" / name).chmod(0o755)
        path = os.pathsep.join([str(Path(gitea_program()).parent), os.defpath])
        self._env = {"HOME": str(folder), "PATH": path, "USER": "git", "GITEA_WORK_DIR": str(folder)}
        self.http = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)

    @contextlib.contextmanager
    def running(self):
        self._run("migrate")
        account = ("--username=owner", f"--password={_PASSWORD}", "--email=owner@example.com")
        said = self._run("admin", "user", "create", "--admin", *account, "--access-token")
        self.tokens["owner"] = re.search(r"\b[0-9a-f]{40}\b", said)[0]
        with (self.folder / "log").open("w") as log:
            process = subprocess.Popen([*self._command, "web"], env=self._env, cwd=self.folder, stdout=log, stderr=log)
        try:
            wait_until(lambda: self._answers(process))
            self.add_user("ralph", _RALPHS_SCOPES)
            self.add_user("writer")
            self.add_user("outsider")
            yield self
        finally:
            self.http.close()
            process.kill()
            process.wait()

    def add_user(self, name, scopes=("all",)):
        account = {"username": name, "password": _PASSWORD, "email": f"{name}@example.com"}
        self.ask("POST", "/admin/users", **account, must_change_password=False)
        self.tokens[name] = self.new_token(name, scopes)

    def new_token(self, name, scopes):
        fields = {"name": os.urandom(4).hex(), "scopes": scopes}
        reply = self.http.post(f"/api/v1/users/{name}/tokens", json=fields, auth=(name, _PASSWORD))
        return reply.raise_for_status().json()["sha1"]

    def request(self, method, path, /, by="owner", **fields):
        headers = {"Authorization": f"token {self.tokens[by]}"}
        return self.http.request(method, f"/api/v1{path}", json=fields or None, headers=headers)

    def ask(self, method, path, /, by="owner", **fields):
        reply = self.request(method, path, by, **fields)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def _run(self, *arguments):
        done = subprocess.run(
            [*self._command, *arguments], env=self._env, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _answers(self, process):
        assert process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(httpx2.TransportError):
            return self.http.get("/api/v1/version").is_success
        return False
