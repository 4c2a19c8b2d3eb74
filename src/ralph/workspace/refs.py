"""The refs under which Ralph keeps whatever it takes out of a work tree or off a branch."""

from ralph.util.text import slug
from ralph.workspace.git import Git

SAVED_REFS = "refs/ralph/saved"


def save_ref(git: Git, commit: str, name: str) -> str:
    ref = f"{SAVED_REFS}/{git.run_id}/{slug(name, 40)}-{commit[:7]}"
    git("update-ref", ref, commit)
    return ref
