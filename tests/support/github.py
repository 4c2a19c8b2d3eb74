"""A stand-in for GitHub: bare repositories, and as much of its API as the real `gh` needs for pull requests."""

import json
import re
import shlex
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.needs import need

HOST = "github.localhost"  # The one host to which `gh` speaks plain HTTP.
TOKEN = "dummy-token-for-the-stand-in"
_INSTALLED = Path(__file__).parents[2] / ".tools/gh/bin"

# It answers `ssh -G`, with which `gh` resolves an alias, and otherwise runs git's command among the bare repositories.
_SSH = """
    for last; do :; done
    [ "$1" = -G ] && exec echo hostname {host}
    cd {folder} && exec sh -c "git ${{last#git-}}"
"""


class Rejected(Exception):
    pass


class StandInGitHub(ThreadingHTTPServer):
    """It is the proxy of the project's `gh`, which runs on a network with nothing else on it."""

    def __init__(self, project, network):
        gh = need(shutil.which("gh", path=_INSTALLED) or shutil.which("gh"), "`gh`, which .ci/run installs")
        super().__init__(network.listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self._project = network.listener, project
        self.pulls = []
        self.failing = None  # The name of an operation to refuse.
        self.unknown = []  # Requests that it has no answer to.
        proxy = f"http://127.0.0.1:{network.listener.getsockname()[1]}"
        command = shlex.join([*network.enter, "env", f"HTTP_PROXY={proxy}", f"HTTPS_PROXY={proxy}", gh])
        project.program("gh", f'exec {command} "$@"')
        project.program("ssh", _SSH.format(host=HOST, folder=shlex.quote(str(project.outside))))
        project.env |= {"GH_HOST": HOST, "GH_TOKEN": TOKEN, "GH_TELEMETRY": "false", "GIT_SSH_VARIANT": "simple"}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def add_remote(self, remote, repository):
        """Makes a repository with the project's commits so far."""
        self._project.git("clone", "-q", "--bare", ".", str(self._project.outside / f"{repository}.git"))
        self._project.git("remote", "add", remote, f"git@{HOST}:{repository}.git")
        self._project.git("fetch", "-q", remote)

    def git(self, *arguments, repository="acme/shop"):
        return self._project.git("--git-dir", str(self._project.outside / f"{repository}.git"), *arguments)

    def add_pull(self, repository="acme/shop", **fields):
        number = len(self.pulls) + 1
        self.pulls.append(
            {"id": f"PR_{number}", "number": number, "url": f"http://{HOST}/{repository}/pull/{number}"}
            | {"repository": repository, "state": "OPEN", "isDraft": False, "isCrossRepository": False}
            | {"title": "", "body": "", "comments": [], "headRefOid": "", **fields}
        )
        return self.pulls[-1]

    def squash(self, pull):
        """Merges it as one commit and deletes its branch. The base must not have moved."""
        head, base = pull["headRefName"], pull["baseRefName"]
        pull |= {"state": "MERGED", "headRefOid": self.git("rev-parse", head)}
        commit = self.git("commit-tree", "-p", base, "-m", pull["title"], f"{head}^{{tree}}")
        self.git("update-ref", f"refs/heads/{base}", commit)
        self.git("branch", "-D", head)

    def graphql(self, operation, variables):
        given = variables.get("input", {})
        repository = f"{variables.get('owner')}/{variables.get('name') or variables.get('repo')}"
        if operation == self.failing:
            raise Rejected("not today")
        match operation:
            case "RepositoryInfo":
                owner, name = repository.split("/")
                facts = {"id": repository, "name": name, "owner": {"login": owner}, "viewerPermission": "WRITE"}
                default = self.git("symbolic-ref", "--short", "HEAD", repository=repository)
                facts |= {"url": f"http://{HOST}/{repository}", "defaultBranchRef": {"name": default}}
                return {"repository": facts}
            case "PullRequestList" | "PullRequestForBranch":
                head = variables.get("headBranch") or variables["headRefName"]
                found = self._from(repository, head, variables.get("state") or variables["states"])
                return {"repository": {"pullRequests": {"nodes": found, "totalCount": len(found)}}}
            case "PullRequestByNumber":
                return {"repository": {"pullRequest": self._shown(self.pulls[variables["pr_number"] - 1])}}
            case "PullRequestCreate":
                return {"createPullRequest": {"pullRequest": self._shown(self._create(given))}}
            case "CommentCreate":
                self._by_id(given["subjectId"])["comments"].append(given["body"])
                return {"addComment": {"commentEdge": {"node": {"url": f"http://{HOST}/comment"}}}}
            case "PullRequestReadyForReview" | "ConvertPullRequestToDraft":
                self._by_id(given["pullRequestId"])["isDraft"] = operation == "ConvertPullRequestToDraft"
                return {}
        self.unknown.append((operation, variables))
        raise Rejected(f"The stand-in does not know {operation}.")

    def patch(self, repository, number, changes):
        pull = self.pulls[number - 1]
        assert pull["repository"] == repository and changes.keys() <= {"title", "body", "base"}
        pull |= {"baseRefName" if field == "base" else field: value for field, value in changes.items()}

    def _create(self, given):
        repository, head, base = given["repositoryId"], given["headRefName"], given["baseRefName"]
        if not self.git("rev-list", f"refs/heads/{base}..refs/heads/{head}", repository=repository):
            raise Rejected(f"No commits between {base} and {head}")
        if any(not pull["isCrossRepository"] for pull in self._from(repository, head, ["OPEN"])):
            raise Rejected(f"A pull request already exists for {head}.")
        if len(given["body"]) > 65_536 or not 0 < len(given["title"]) <= 256:
            raise Rejected("The title or the body has a wrong length.")
        fields = {name: given[name] for name in ("title", "body", "headRefName", "baseRefName")}
        return self.add_pull(repository, isDraft=given["draft"], **fields)

    def _from(self, repository, head, states):
        same = (pull for pull in self.pulls[::-1] if (pull["repository"], pull["headRefName"]) == (repository, head))
        return [self._shown(pull) for pull in same if pull["state"] in states]

    def _shown(self, pull):
        owner = "stranger" if pull["isCrossRepository"] else pull["repository"].partition("/")[0]
        shown = {name: value for name, value in pull.items() if name not in ("comments", "repository")}
        return shown | {"headRepositoryOwner": {"login": owner}}

    def _by_id(self, wanted):
        return next(pull for pull in self.pulls if pull["id"] == wanted)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self._read()
        if self.headers["Authorization"] != f"token {TOKEN}":
            return self._answer({"message": "Bad credentials"}, 401)
        try:
            operation = re.search(r"(?:query|mutation) (\w+)", sent["query"])[1]
            return self._answer({"data": self.server.graphql(operation, sent.get("variables") or {})})
        except Rejected as rejection:
            return self._answer({"errors": [{"message": str(rejection)}]})

    def do_PATCH(self):
        repository, number = re.fullmatch(rf"http://api\.{HOST}/repos/(.+)/pulls/(\d+)", self.path).groups()
        self.server.patch(repository, int(number), self._read())
        self._answer({})

    def _read(self):
        if self.headers["Content-Length"]:
            return json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return json.loads(b"".join(chunks))

    def _answer(self, value, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass
