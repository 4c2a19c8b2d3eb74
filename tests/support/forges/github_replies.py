"""The stand-in's records as GitHub sends them."""

from tests.support.forges.github_description import made
from tests.support.forges.github_state import PERMISSIONS, REPO, Pull

_SITE = "https://github.example"


def user(login, schema="simple-user"):
    if login is None:
        return None
    return made(schema, login=login, id=list(PERMISSIONS).index(login) + 1, type="Bot" if "[" in login else "User")


def repository(schema, *, is_fork=False, **fields):
    name = "outsider/shop" if is_fork else REPO
    return made(schema, id=1 + is_fork, full_name=name, owner=user(name.partition("/")[0]), **fields)


def label(name):
    return made("label", name=name, description="")


def _shared(record, kind, repo=REPO):
    return {
        "id": record.id,
        "node_id": f"N{record.number}",
        "number": record.number,
        "state": record.state,
        "title": record.title,
        "body": record.body or None,
        "user": user(record.by),
        "created_at": record.created,
        "updated_at": record.updated,
        "closed_at": record.closed,
        "html_url": f"{_SITE}/{repo}/{kind}/{record.number}",
        "labels": list(map(label, record.labels)),
    }


def issue(record, repo=REPO):
    if isinstance(record, Pull):
        links = dict.fromkeys(("url", "html_url", "diff_url", "patch_url"))
        return made("issue", **_shared(record, "pull"), pull_request=links)
    blockers = {
        "blocked_by": sum(not other.closed for other in record.blocked_by),
        "total_blocked_by": len(record.blocked_by),
    }
    parts = {"total": len(record.sub_issues), "completed": sum(bool(other.closed) for other in record.sub_issues)}
    return made(
        "issue",
        **_shared(record, "issues", repo),
        comments=len(record.comments),
        issue_dependencies_summary=made("issue-dependencies-summary", **blockers),
        sub_issues_summary=made("sub-issues-summary", **parts),
    )


def pull(record, schema="pull-request"):
    def branch(name, commit, is_fork=False):
        repo = repository("repository", is_fork=is_fork)
        return {
            "label": f"{repo['owner']['login']}:{name}",
            "ref": name,
            "sha": commit,
            "repo": repo,
            "user": repo["owner"],
        }

    return made(
        schema,
        **_shared(record, "pull"),
        head=branch(record.head, record.commit, record.is_fork),
        base=branch(record.base, "0" * 40),
        draft=record.is_draft,
        merged_at=record.closed if record.is_merged else None,
    )


def comment(record, schema="issue-comment", **fields):
    times = {"created_at": record.created, "updated_at": record.created}
    return made(schema, id=record.id, user=user(record.by), body=record.body, **times, **fields)


def event(record):
    fields = {"id": record.id, "event": record.event, "actor": user(record.by), "created_at": record.created}
    return made(f"{record.event}-issue-event", **fields, label={"name": record.name, "color": "336699"})


def review(record):
    submitted = {} if record.state == "PENDING" else {"submitted_at": record.created}
    return made(
        "pull-request-review", id=record.id, user=user(record.by), body=record.body, state=record.state, **submitted
    )


def status(record, schema):
    fields = {"context": record.name, "state": record.state, "description": record.description or None}
    return made(schema, id=record.id, target_url=record.url, **fields)


def check_run(record):
    return made(
        "check-run",
        id=record.id,
        name=record.name,
        head_sha=record.commit,
        conclusion=record.conclusion,
        status="completed" if record.conclusion else "in_progress",
        html_url=f"{_SITE}/{REPO}/runs/{record.id}",
        app=made("nullable-integration", slug=record.app, owner=user("owner")) if record.app else None,
        output={
            "title": None,
            "summary": record.summary,
            "text": None,
            "annotations_count": 0,
            "annotations_url": _SITE,
        },
    )
