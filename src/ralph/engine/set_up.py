"""Preparing a checkout so that its checks can run: with the config's `setup`, or else from its lock files."""

import os
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ralph.errors import Halt
from ralph.log import Log
from ralph.process.sandbox import Sandbox
from ralph.store.keys import NEEDS_REPAIR, PREPARED_PATHS, PREPARED_WITH
from ralph.util.files import is_real_folder
from ralph.util.text import keep_end, listed
from ralph.verify.checks import CheckResult, CheckRunner
from ralph.verify.sandbox_advice import sandbox_access_advice
from ralph.workspace.around_checks import excluded_from_task
from ralph.workspace.environment import editable_sources
from ralph.workspace.git import nul_split
from ralph.workspace.included_files import (
    INCLUDE_FILE,
    copy_built_by_install,
    copy_included,
)
from ralph.workspace.installs import Install, Reuse, digest_of_locks, manifests_in, needs_of
from ralph.workspace.local_packages import add_missing_links, layer_venv, link_node_modules, repoint_node_modules
from ralph.workspace.submodules import clone_submodules, submodules_of
from ralph.workspace.task_tree import TaskTree

_SUBMODULES = "git submodule update --init --recursive"
# An installer must fill the checkout's own environment, and never one that the user has activated.
_OWN_ENVIRONMENT = "unset VIRTUAL_ENV CONDA_PREFIX UV_PROJECT_ENVIRONMENT; export POETRY_VIRTUALENVS_IN_PROJECT=true"
_PRIVATE_CACHES = "export XDG_CACHE_HOME=/tmp/cache npm_config_cache=/tmp/npm BUN_INSTALL_CACHE_DIR=/tmp/bun"


class SetUp:
    """Installs one checkout's dependencies, and does so again when they are gone or their lock files change."""

    def __init__(self, tree: TaskTree, runner: CheckRunner, command: str | None, sandbox: Sandbox | None) -> None:
        """`command` is the config's `setup`. None means the lock files, and an empty one means nothing."""
        self._tree = tree
        self._git = tree.git
        self._runner = runner
        self._command = command
        self._sandbox = sandbox
        home_is_read_only = sandbox and not sandbox.opens_paths
        self._prelude = "; ".join([_OWN_ENVIRONMENT, *([_PRIVATE_CACHES] if home_is_read_only else [])])
        self._tried: str | None = None
        self._made = tree.store.get(PREPARED_PATHS) or []
        self.failure = ""  # What went wrong in the last set-up, if anything. It explains checks that then fail.

    def run_if_needed(self, log: Log) -> None:
        """Prepares a new checkout, or one whose lock files have changed. Only a configured command can stop the run."""
        tree, git = self._tree, self._git
        if not all(os.path.lexists(tree.root / path) for path in self._made):  # As after an agent's `git clean -x`.
            self.invalidate()
        if self._tried is None and git.is_ralphs_checkout and (copied := copy_included(git)):
            log.once().info(f"Copied into the checkout, as {INCLUDE_FILE} asks: {listed(copied, 5)}.")
            self._record_made(copied)
        if self._command == "":
            self._tried = ""
            return
        needs, submodules = list(needs_of(tree.project, tree.root, git.user_git.root)), submodules_of(git)
        manifests = manifests_in(tree.project) if self._command else []
        digest = digest_of_locks(needs, str(self._command), *submodules.values(), *manifests)
        if digest == self._tried:
            return
        earlier = tree.store.get(PREPARED_WITH)
        if digest != earlier or tree.store.get(NEEDS_REPAIR):
            self.failure, self._tried = "", ""
            tree.store.remove(PREPARED_WITH, NEEDS_REPAIR)  # An install that is cut short leaves no usable packages.
            self._prepare(needs, log, submodules=bool(submodules), only_repair=digest == earlier)
            self._tried = digest
            tree.store.set(PREPARED_WITH, None if self.failure else digest)
            self._report_any_failure(log, locks_changed=earlier not in (None, digest))
        self._tried = digest

    def invalidate(self) -> None:
        """Has the checkout prepared again before its next use, also by a later run."""
        self._tree.store.set(NEEDS_REPAIR, True)
        self._tried = None
        self._record_made([])

    def _prepare(self, needs: list[Install | Reuse], log: Log, *, submodules: bool, only_repair: bool) -> None:
        if makes_files := self._command or needs:
            self._tree.files.private.learn_users_secrets()  # So that they are masked in what it prints.
        with excluded_from_task(self._tree, log), self._recording_what_is_made() if makes_files else nullcontext():
            if self._command:
                self._run_configured(self._command, log)
            else:
                self._install(needs, log, submodules=submodules, only_repair=only_repair)
            if self._git.is_ralphs_checkout and makes_files:
                self._repoint_workspace_packages()

    def _report_any_failure(self, log: Log, *, locks_changed: bool) -> None:
        tree = self._tree
        if self.failure and self._command and not tree.is_working:
            raise Halt("failed", self.failure)
        if self.failure and tree.is_working and locks_changed:
            log.needs_user(
                f"{tree.task.label} changed a lock file or a manifest, and the set-up then failed. {self.failure}"
            )
        elif self.failure:
            log.once().warn(f"{self.failure}\nThe checks will show whether that matters.")

    @contextmanager
    def _recording_what_is_made(self) -> Iterator[None]:
        untracked = ("ls-files", "-z", "--others", "--directory")
        before = set(nul_split(self._git(*untracked)))
        yield
        self._record_made(path for path in nul_split(self._git(*untracked)) if path not in before)

    def _record_made(self, paths: Iterable[str]) -> None:
        still_there = (path for path in self._made if os.path.lexists(self._tree.root / path))
        self._made = sorted({*still_there, *paths})
        self._tree.store.set(PREPARED_PATHS, self._made or None)

    def _run_configured(self, command: str, log: Log) -> None:
        self._remove_links_to_the_users_folder()
        self._record_any_failure(f"The setup command `{command}`", self._runner.shell(command, log))

    def _install(self, needs: list[Install | Reuse], log: Log, *, submodules: bool, only_repair: bool) -> None:
        if submodules:
            if self._git.is_ralphs_checkout:
                clone_submodules(self._git, self._git.user_git.root)
            self._run(self._tree.root, _SUBMODULES, log)
        for need in needs:
            if isinstance(need, Install) and not shutil.which(need.installer):
                missing = f"{need.installer} is not installed, so Ralph cannot use {need.lock_file.name}."
                self.failure = f"{self.failure}\n{missing}".strip()
            elif isinstance(need, Install):
                self._run(need.folder, need.command, log)
            elif only_repair and is_real_folder(need.own):  # It may also hold what finished tasks have installed.
                if need.own.name == "node_modules":
                    add_missing_links(need.user_folder, need.own, self._git.user_git.root, self._tree.root)
            elif self._git.is_ralphs_checkout:
                self._reuse(need, log)

    def _reuse(self, need: Reuse, log: Log) -> None:
        why = f"{need.missing_installer} is not installed, so the" if need.missing_installer else "The"
        log.once().info(f"{why} checkout uses the packages in {need.user_folder}.")
        if need.own.name == "node_modules":
            link_node_modules(need.user_folder, need.own, self._git.user_git.root, self._tree.root)
        else:
            layer_venv(need.user_folder, need.own, self._git.user_git.root, self._tree.root)
            copy_built_by_install(self._git, editable_sources(need.user_folder))

    def _run(self, folder: Path, command: str, log: Log) -> None:
        where = "" if folder == self._tree.root else f" in {folder.relative_to(self._tree.root)}"
        log.info(f"Preparing a checkout with `{command}`{where}.")
        self._record_any_failure(
            f"`{command}`{where}",
            self._runner.shell(f"{self._prelude}; cd {shlex.quote(str(folder))} && {command}", log),
        )

    def _record_any_failure(self, what: str, ran: CheckResult) -> None:
        if ran.exit_code != 0:
            output = ran.output.strip()  # npm gives the cause first, and others give it last.
            output = output if len(output) < 1500 else f"{output[:600]}\n{keep_end(output, 900)}"
            advice = sandbox_access_advice(ran.output, self._tree.root) if self._sandbox else ""
            self.failure = f"{self.failure}\n{what} failed.\n{output}\n{advice}".strip()

    def _repoint_workspace_packages(self) -> None:
        manifests = nul_split(self._git("ls-files", "-z", "--", "package.json", "*/package.json"))
        for folder in {self._tree.project, *((self._tree.root / manifest).parent for manifest in manifests)}:
            repoint_node_modules(folder / "node_modules", self._git.user_git.root, self._tree.root)

    def _remove_links_to_the_users_folder(self) -> None:
        """A second `ln -s FOLDER NAME` would follow the first one's link, and write inside the user's folder."""
        for link in self._tree.project.iterdir() if self._git.is_ralphs_checkout else ():
            leads_there = link.is_symlink() and Path(os.path.realpath(link)).is_relative_to(self._git.user_git.root)
            if leads_there and not self._git("--literal-pathspecs", "ls-files", "--", str(link)):
                link.unlink()
