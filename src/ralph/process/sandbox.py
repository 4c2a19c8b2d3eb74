"""Confining a command with bubblewrap: it can write the workspace, and cannot see the user's secrets."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct, structs

from ralph.errors import Refusal
from ralph.log import Log
from ralph.process.runner import Command
from ralph.util.files import content_of
from ralph.util.masking import looks_secret
from ralph.util.paths import checkouts_home, in_home, state_folder, user_config_file

_SECRET_PATHS = (
    *(".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".netrc", ".pgpass", ".vault-token"),
    *(".aws", ".azure", ".config/gcloud", ".oci", ".kube", ".docker", ".terraform.d", ".config/rclone"),
    *(".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".config/temporalio"),
    *(".npmrc", ".pypirc", ".gem/credentials", ".cargo/credentials", ".cargo/credentials.toml"),
    *(".mozilla", ".config/google-chrome", ".config/chromium", ".bash_history", ".zsh_history"),
)
_MODEL_KEY = re.compile(r"_(API_KEY|AUTH_TOKEN|OAUTH_TOKEN)$")
_SOCKET_VARIABLES = ("SSH_AUTH_SOCK", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS", "TMUX")
_IN_TMP = re.compile(r"(?<![\w/])/tmp/(?!ssh-|tmux-|\.)[^/\s:'\";|&]+")
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_ISOLATION = ("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/run")


class SandboxSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The config's `sandbox`, where it is more than true or false."""

    enabled: bool = True
    writable: list[str] = []
    readable: list[str] = []
    hidden: list[str] = []
    env: list[str] = []  # Secret-looking variables to pass in all the same.
    network: list[str] | None = None  # The only hosts in reach, beside an agent's provider. None leaves it open.

    def __post_init__(self) -> None:
        if self.network:
            from ralph.process.network.hosts import parse_entries  # Only a closed network needs it.

            parse_entries(self.network)


class SandboxMounts(Struct, frozen=True):
    """What one command may reach."""

    root: Path  # The work tree.
    project: Path  # The project's folder in it.
    read_only: Sequence[Path] = ()  # Read-only, even inside the work tree.
    bookkeeping: Sequence[Path] = ()  # What Ralph itself reads and writes there, from outside.
    writable: Sequence[Path] = ()
    agent_state: Sequence[str] | None = None  # For an agent: its own paths under HOME.

    @classmethod
    def around(
        cls, root: Path, project: Path, git: Sequence[Path] = (), bookkeeping: Sequence[Path] = ()
    ) -> "SandboxMounts":
        """The mounts for a work tree. Git's and Ralph's settings are read-only: they name commands that run outside."""
        settings = project / ".ralph"
        if not os.path.lexists(settings):
            settings.mkdir()  # Only what exists can be mounted read-only. Git does not see an empty folder.
        return cls(root, project, [root / ".git", settings, *git], [settings, *bookkeeping])


class Sandbox:
    def __init__(self, settings: SandboxSettings, project: Path, agents_state: Iterable[str]) -> None:
        """Refuses unless bubblewrap works here. Each agent's state is hidden from all but that agent."""
        self._isolation = _ISOLATION if settings.network is None else (*_ISOLATION, "--unshare-net")
        self._program = _working_bubblewrap(self._isolation)
        self._network = None
        if settings.network is not None:
            from ralph.process.network.closed import ClosedNetwork  # Slow to import, and seldom needed.

            self._network = ClosedNetwork(settings.network)
        self._settings = settings
        self._project = project
        self._secrets = [
            path for name in (*_SECRET_PATHS, *agents_state) for path in (Path.home() / name, in_home(name))
        ]
        self._secrets += [state_folder(), checkouts_home(), user_config_file().parent]

    @property
    def opens_paths(self) -> bool:
        """Whether the user has made anything writable, such as the caches of their tools."""
        return bool(self._settings.writable)

    @property
    def allowed_hosts(self) -> list[str] | None:
        """What the user has listed, or None if the network is open."""
        return self._settings.network

    def withheld(self, *, from_agent: bool) -> list[str]:
        """The variables that are not passed in: sockets and secrets, except the model key that an agent needs."""
        return [
            name
            for name, value in os.environ.items()
            if (looks_secret(name, value) or name in _SOCKET_VARIABLES)
            and name not in self._settings.env
            and not (from_agent and _MODEL_KEY.search(name) and not name.startswith("TEMPORAL_"))
        ]

    @contextlib.contextmanager
    def confined(
        self, command: Command, mounts: SandboxMounts, log: Log, provider_hosts: Sequence[str] = ()
    ) -> Iterator[Command]:
        refuse_links_leading_out(mounts)  # So that any found afterwards is the command's doing.
        try:
            with self.network(log, provider_hosts) as network:
                yield structs.replace(command, argv=[*self.prefix(mounts, command.argv, network), *command.argv])
        finally:
            remove_links_leading_out(mounts)

    def network(self, log: Log, provider_hosts: Sequence[str] = ()) -> contextlib.AbstractContextManager[list[str]]:
        """Gives the arguments that end a `prefix`. If the network is closed, its proxy runs meanwhile."""
        return self._network.proxy(provider_hosts, log) if self._network else contextlib.nullcontext(["--"])

    def prefix(
        self, mounts: SandboxMounts, argv: Sequence[str], network: Sequence[str], extra_mounts: Sequence[str] = ()
    ) -> list[str]:
        own_state = [_ensure_exists(in_home(name)) for name in mounts.agent_state or ()]
        own_state += [Path.home() / name for name in mounts.agent_state or ()]  # It may ignore such a variable.
        # /tmp and /run are private, for the sockets in them. What the command plainly needs there stays.
        program = os.path.realpath(shutil.which(argv[0]) or argv[0])
        places = (os.environ.get("PATH", ""), Path.home(), self._project, sys.prefix, sys.base_prefix, program)
        mentioned = " ".join([*argv, *map(str, places)])
        needed = [*_IN_TMP.findall(mentioned), Path("/etc/resolv.conf").resolve(), "/run/current-system"]
        hidden = [path for path in self._secrets if path not in own_state]
        arguments = [self._program, *self._isolation, *_SYSTEM]
        arguments += [*_mounts("--ro-bind-try", needed), *_hiding_mounts(hidden)]
        arguments += _mounts("--ro-bind-try", self._paths(self._settings.readable))
        arguments += _mounts("--bind-try", [*own_state, *self._paths(self._settings.writable), *mounts.writable])
        arguments += _mounts("--bind", [mounts.root])
        # Whatever was just opened may hold something that must stay hidden.
        opened = [mounts.root, *self._paths(self._settings.writable), *self._paths(self._settings.readable)]
        inside = [path for path in hidden if any(parent in path.parents for parent in opened)]
        inside = [path for path in inside if not any(path in own.parents for own in (mounts.root, *mounts.writable))]
        arguments += _hiding_mounts([*inside, *self._paths(self._settings.hidden, mounts.project)])
        arguments += [*_mounts("--ro-bind-try", mounts.read_only), *extra_mounts, "--setenv", "TMPDIR", "/tmp"]
        for name in self.withheld(from_agent=mounts.agent_state is not None):
            arguments += ["--unsetenv", name]
        return [*arguments, *network]

    def _paths(self, names: Iterable[str], *copies_of_project: Path) -> list[Path]:
        return [project / Path(name).expanduser() for name in names for project in (self._project, *copies_of_project)]


def refuse_links_leading_out(mounts: SandboxMounts) -> None:
    for link in _links_leading_out(mounts):
        raise Refusal(f"{link} is a link that leads out of the sandbox. Put the file itself there.")


def remove_links_leading_out(mounts: SandboxMounts) -> None:
    for link in _links_leading_out(mounts):
        link.unlink()


def _links_leading_out(mounts: SandboxMounts) -> list[Path]:
    """The links through which Ralph, in handling its own files, would read or write outside the sandbox."""
    places = [place for place in mounts.bookkeeping if place.is_relative_to(mounts.root)]
    above = {parent for place in places for parent in place.parents if mounts.root in parent.parents}
    below = (path for place in places if not place.is_symlink() and place.is_dir() for path in place.rglob("*"))
    links = sorted(path for path in {*above, *places, *below} if path.is_symlink())
    leading_out = [link for link in links if not _stays_in(Path(os.path.realpath(link)), mounts)]
    return [link for link in leading_out if not any(other in link.parents for other in leading_out)]


def _stays_in(target: Path, mounts: SandboxMounts) -> bool:
    return target.is_relative_to(mounts.root) and not target.is_relative_to(mounts.root / ".git")


def _working_bubblewrap(isolation: Sequence[str]) -> str:
    if sys.platform != "linux":
        raise Refusal(
            "The sandbox needs Linux and bubblewrap. Here, run Ralph inside a container or a virtual machine."
        )
    if not (program := shutil.which("bwrap")):
        raise Refusal("The sandbox needs bubblewrap. Install it, for example with `apt install bubblewrap`.")
    trial = [program, *isolation, *_SYSTEM, "--", "/bin/sh", "-c", ":"]
    tried = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if tried.returncode:
        cause = f"{tried.stderr.strip()}{_apparmor_advice(program)}"
        raise Refusal(f"The sandbox cannot work here, so Ralph will not run: {cause}")
    return program


def _apparmor_advice(program: str) -> str:
    """Goes by the kernel's setting, since bubblewrap's own message varies and does not name AppArmor."""
    if (content_of(_APPARMOR_SWITCH) or b"").strip() != b"1":
        return ""
    profile = f"abi <abi/4.0>, profile bwrap {os.path.realpath(program)} flags=(unconfined) {{ userns, }}"
    return (
        "\nAppArmor restricts user namespaces on this machine, as Ubuntu does since 24.04. To allow them to bubblewrap:"
        f"\n  echo {shlex.quote(profile)} | sudo tee /etc/apparmor.d/bwrap"
        "\n  sudo apparmor_parser --replace /etc/apparmor.d/bwrap"
    )


def _ensure_exists(path: Path) -> Path:
    """Creates the path if it is missing: a mount needs a source, and HOME is read-only inside."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".json":
            path.write_text("{}")
        else:
            path.mkdir(mode=0o700)
    return path


def _mounts(kind: str, paths: Iterable[Path | str]) -> list[str]:
    real = dict.fromkeys(os.path.realpath(path) for path in paths)
    return [word for path in real for word in (kind, path, path)]


def _hiding_mounts(paths: Iterable[Path]) -> list[str]:
    arguments = []
    for path in dict.fromkeys(path.resolve() for path in paths):
        if path.is_dir():
            arguments += ["--tmpfs", str(path)]
        elif path.exists():
            arguments += ["--dev-bind", os.devnull, str(path)]
    return arguments
