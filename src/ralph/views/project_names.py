"""Naming projects for a reader: `shop`, or `acme/shop` where Ralph also knows a `globex/shop`."""

from collections import Counter
from collections.abc import Callable
from pathlib import PurePath

from ralph.store.database import Database


def project_namer(database: Database) -> Callable[[str], str]:
    """Gives a function that names a project's folder by the shortest end of its path that no other project has."""
    known = set(known_projects(database))
    ends = Counter(end for folder in known for end in _ends_of(folder))

    def name(folder: str) -> str:
        own = int(folder in known)
        return next((end for end in _ends_of(folder) if ends[end] == own), folder)

    return name


def known_projects(database: Database) -> list[str]:
    """The projects that have runs or memory, the latest first, and then those that have only jobs."""
    trees = database.query(
        "SELECT tree FROM (SELECT tree, started AS at FROM runs UNION ALL SELECT tree, added FROM memory) "
        "GROUP BY tree ORDER BY max(at) DESC"
    )
    jobs = database.query("SELECT DISTINCT session, folder FROM jobs")
    return list(dict.fromkeys([*(tree for (tree,) in trees), *(project_of_job(*job) for job in jobs)]))


def project_of_job(session: str, folder: str) -> str:
    """A job may start in a subfolder. Its session is then the project, unless RALPH_SESSION gave another name."""
    return session if folder.startswith(f"{session}/") else folder


def _ends_of(folder: str) -> list[str]:
    parts = PurePath(folder).parts
    return ["/".join(parts[-length:]) for length in range(1, len(parts))]
