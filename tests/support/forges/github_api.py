"""The operations of the stand-in for GitHub. It knows only those that Ralph uses."""

from tests.support.forges import github_replies as replies
from tests.support.forges.base import LABEL, git
from tests.support.forges.github_description import Violation, graphql_schema, made
from tests.support.forges.github_server import GitHubServer, Reply, error
from tests.support.forges.github_state import ACTIONS, PERMISSIONS, REPO, Comment, Pull, Status, now

_NOT_FOUND = error(404, "Not Found")


def token_of(user):
    return f"ghp_0123456789{user.partition('[')[0]}"


def _invalid(message):
    return error(422, "Validation Failed", errors=[{"code": "custom", "message": message}])


class GitHubApi:
    def __init__(self, bare):
        self.bare = bare
        self.issues, self.labels, self.statuses, self.check_runs, self.logs = {}, [LABEL], [], [], {}
        self.hides_checks = False
        self.server = GitHubServer(self)

    def routes(self):
        issue, pull = "/issues/{issue_number}", "/pulls/{pull_number}"
        in_repository = {
            ("GET", ""): self._repository,
            ("GET", "/labels"): lambda _: list(map(replies.label, self.labels)),
            ("GET", "/collaborators/{username}/permission"): self._permission,
            ("GET", "/issues"): self._issues,
            ("GET", issue): self._issue,
            ("GET", f"{issue}/events"): lambda _, found: list(map(replies.event, found.events)),
            ("GET", f"{issue}/dependencies/blocked_by"): lambda _, found: list(map(replies.issue, found.blocked_by)),
            ("GET", f"{issue}/sub_issues"): lambda _, found: list(map(replies.issue, found.sub_issues)),
            ("GET", f"{issue}/comments"): lambda _, found: list(map(replies.comment, found.comments)),
            ("POST", f"{issue}/comments"): self._add_comment,
            ("PATCH", "/issues/comments/{comment_id}"): self._edit_comment,
            ("GET", "/pulls"): self._pulls,
            ("POST", "/pulls"): self._open_pull,
            ("GET", pull): lambda _, found: replies.pull(found),
            ("PATCH", pull): self._edit_pull,
            ("GET", f"{pull}/reviews"): lambda request, found: list(map(replies.review, _seen_by(request, found))),
            ("GET", f"{pull}/comments"): self._inline_comments,
            ("GET", "/commits/{ref}/status"): self._combined_status,
            ("GET", "/commits/{ref}/check-runs"): self._check_runs,
            ("POST", "/statuses/{sha}"): self._add_status,
            ("GET", "/actions/runs"): self._workflow_runs,
            ("GET", "/actions/runs/{run_id}/jobs"): self._jobs,
            ("GET", "/actions/jobs/{job_id}/logs"): self._log,
        }
        routes = {
            (method, "/repos/{owner}/{repo}" + path): handler for (method, path), handler in in_repository.items()
        }
        return routes | {("GET", "/user"): self._user}

    def user_with(self, token):
        return next((user for user in PERMISSIONS if token_of(user) == token), None)

    def answer(self, handler, request, in_path):
        owner, name = in_path.get("owner"), in_path.get("repo")
        if owner and f"{owner}/{name}".lower() != REPO:
            return _NOT_FOUND
        arguments = [value for key, value in in_path.items() if key not in ("owner", "repo")]
        if number := in_path.get("issue_number") or in_path.get("pull_number"):
            if not (found := self.issues.get(int(number))):
                return _NOT_FOUND
            if found.gone == "deleted":
                return error(410, "This issue was deleted")
            arguments = [found]
        reply = handler(request, *arguments)
        return reply if isinstance(reply, Reply) else Reply(200, reply)

    def graphql(self, request):
        from graphql import graphql_sync

        def set_draft(is_draft):
            def resolve(_, input):
                pull = self.issues[int(input["pullRequestId"].removeprefix("N"))]
                pull.is_draft, pull.updated = is_draft, now()
                return {"pullRequest": {"isDraft": is_draft}}

            return resolve

        root = {"convertPullRequestToDraft": set_draft(True), "markPullRequestReadyForReview": set_draft(False)}
        root["viewer"] = {"login": request.user}
        result = graphql_sync(graphql_schema(), request.body["query"], root, variable_values=request.body["variables"])
        if result.errors:
            raise Violation(result.errors)
        return Reply(200, {"data": result.data})

    def pulls(self):
        return [record for record in self.issues.values() if isinstance(record, Pull)]

    def tip(self, branch):
        file = self.bare / "refs/heads" / branch
        return file.read_text().strip() if file.is_file() else None

    def read_branches(self, target="/pulls"):
        """A push moves a branch's open pull request, and deleting the branch closes it."""
        for pull in self.pulls() if "/pulls" in target else ():
            if not pull.closed and not pull.is_fork and (tip := self.tip(pull.head)) != pull.commit:
                pull.commit, pull.closed, pull.updated = tip or pull.commit, None if tip else now(), now()
                self.server.changed()

    def add(self, kind, **fields):
        number = len(self.issues) + 1
        self.issues[number] = kind(number, **fields)
        return self.issues[number]

    def _user(self, request):
        if request.user == ACTIONS:
            return error(403, "Resource not accessible by integration")
        return replies.user(request.user, "private-user")

    def _repository(self, request):
        role = PERMISSIONS[request.user]
        permissions = {"admin": role == "admin", "push": role in ("admin", "write"), "pull": role != "none"}
        return replies.repository("full-repository", permissions=permissions, default_branch="main")

    def _permission(self, _, login):
        if not (role := PERMISSIONS.get(login.lower())):
            return error(404, f"{login} is not a user")
        return made("repository-collaborator-permission", permission=role, role_name=role)

    def _issues(self, request):
        wanted = set(filter(None, request.query.get("labels", "").lower().split(",")))
        found = _listed(request, [record for record in self.issues.values() if not record.gone])
        return [replies.issue(record) for record in found if wanted <= set(map(str.lower, record.labels))]

    def _issue(self, _, found):
        """For one that was moved, this is where GitHub's redirect leads."""
        return replies.issue(found, "owner/other" if found.gone else REPO)

    def _add_comment(self, request, found):
        if len(request.body["body"]) > 65_536:
            return _invalid("Body is too long (maximum is 65536 characters)")
        found.comments.append(comment := Comment(request.body["body"], by=request.user))
        found.updated = now()
        return Reply(201, replies.comment(comment))

    def _edit_comment(self, request, comment_id):
        for record in self.issues.values():
            for comment in record.comments:
                if comment.id == int(comment_id):
                    comment.body, record.updated = request.body["body"], now()
                    return replies.comment(comment)
        return _NOT_FOUND

    def _pulls(self, request):
        """GitHub ignores a filter on `head` that names no owner."""
        owner, _, head = request.query.get("head", "").rpartition(":")
        found = _listed(request, self.pulls())
        wanted = (pull for pull in found if not owner or (pull.head == head and pull.is_fork != (owner == "owner")))
        return [replies.pull(pull, "pull-request-simple") for pull in wanted]

    def _open_pull(self, request):
        head, base, body = request.body["head"], request.body["base"], request.body.get("body", "")
        if not (commit := self.tip(head)) or not self.tip(base):
            return error(422, "Validation Failed", errors=[{"code": "invalid", "field": "base" if commit else "head"}])
        if any((pull.head, pull.base, pull.closed, pull.is_fork) == (head, base, None, False) for pull in self.pulls()):
            return _invalid(f"A pull request already exists for owner:{head}.")
        if not git(self.bare, "rev-list", "-1", commit, f"^{self.tip(base)}"):
            return _invalid(f"No commits between {base} and {head}")
        if len(body) > 65_536 or not 0 < len(request.body["title"]) <= 256:
            return _invalid("The title or the body is too long.")
        fields = {"title": request.body["title"], "body": body, "is_draft": request.body.get("draft", False)}
        return Reply(201, replies.pull(self.add(Pull, **fields, head=head, base=base, commit=commit, by=request.user)))

    def _edit_pull(self, request, found):
        vars(found).update(request.body, updated=now())
        return replies.pull(found)

    def _inline_comments(self, request, found):
        def inline(review, path, line, comment):
            diff = git(self.bare, "diff", f"refs/heads/{found.base}...{found.commit}", "--", path)
            fields = {"path": path, "line": line, "diff_hunk": diff[max(diff.find("@@"), 0) :], "position": 1}
            return replies.comment(comment, "pull-request-review-comment", pull_request_review_id=review.id, **fields)

        return [inline(review, *each) for review in _seen_by(request, found) for each in review.inline]

    def _combined_status(self, _, commit):
        latest = {status.name: status for status in self.statuses if status.commit == commit}
        listed = [replies.status(status, "simple-commit-status") for status in latest.values()]
        return Reply(200, made("combined-commit-status", statuses=listed, total_count=len(listed)), within="statuses")

    def _check_runs(self, _, commit):
        if self.hides_checks:
            return error(403, "Resource not accessible by personal access token")
        listed = [replies.check_run(run) for run in reversed(self.check_runs) if run.commit == commit]
        return Reply(200, {"total_count": len(listed), "check_runs": listed}, within="check_runs")

    def _workflow_runs(self, request):
        """Each job has a run of its own, with the same id."""
        jobs = (
            run for run in self.check_runs if (run.commit, run.app) == (request.query["head_sha"], "github-actions")
        )
        listed = [made("workflow-run", id=job.id) for job in jobs]
        return Reply(200, {"total_count": len(listed), "workflow_runs": listed}, within="workflow_runs")

    def _jobs(self, _, run_id):
        listed = [
            made("job", id=run.id, name=run.name, conclusion=run.conclusion)
            for run in self.check_runs
            if run.id == int(run_id)
        ]
        return Reply(200, {"total_count": len(listed), "jobs": listed}, within="jobs")

    def _add_status(self, request, commit):
        fields, text = request.body, request.body.get("description") or ""
        if len(text) > 140 or any(character > "\uffff" for character in text):
            raise Violation("A status's description has at most 140 characters, and none of four bytes.")
        git(self.bare, "cat-file", "-e", f"{commit}^{{commit}}")
        self.statuses.append(
            status := Status(commit, fields["context"], fields["state"], text, fields.get("target_url"))
        )
        return Reply(201, replies.status(status, "status"))

    def _log(self, _, job):
        if int(job) not in self.logs:
            return _NOT_FOUND
        return Reply(302, headers={"Location": f"http://localhost:{self.server.server_port}/logs/{job}"})


def _listed(request, records):
    state = request.query.get("state", "open")
    found = [record for record in records if state in ("all", record.state)]
    return found if request.query.get("direction") == "asc" else found[::-1]


def _seen_by(request, pull):
    return [review for review in pull.reviews if review.state != "PENDING" or review.by == request.user]
