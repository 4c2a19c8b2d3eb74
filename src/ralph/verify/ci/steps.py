"""A CI file as loosely shaped data, and the steps that are taken from it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ralph.errors import Refusal
from ralph.util.text import one_line

_MOST_BYTES = 500_000  # The YAML library reads about that much in five seconds.
ReadFile = Callable[[str], dict[str, object]]  # Loads a file by its path in the repository, or gives nothing.


class Step(NamedTuple):
    script: str  # For a shell. A value that only CI knows is still a `$` expression.
    folder: str = ""  # From the top of the repository.
    name: str = ""
    job: str = ""  # The name of its job.
    unread: str = ""  # A workflow or an action of another repository that it stands for.


def load(file: Path) -> dict[str, object]:
    """Reads every value as text, so that `3.10` and `on` stay as written. Refuses with the cause alone."""
    from ruamel.yaml import YAML  # Slow to import.
    from ruamel.yaml.error import YAMLError

    try:
        if file.stat().st_size > _MOST_BYTES:
            raise Refusal(f"it is over {_MOST_BYTES // 1000} kB")
        return mapping(YAML(typ="base", pure=True).load(file.read_bytes()))
    except OSError as error:
        raise Refusal(error.strerror) from error
    except (YAMLError, ValueError, TypeError, AssertionError, OverflowError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        where = f" at line {mark.line + 1}" if mark else ""
        raise Refusal(f"it is not valid YAML{where}: {one_line(str(problem).splitlines()[0])}") from error


def mapping(value: object) -> dict[str, object]:
    """The value if it is a mapping, with what its `<<` key merges in. Anything else counts as empty."""
    if not isinstance(value, dict):
        return {}
    layers = [*(layer for layer in reversed(items(value.get("<<"))) if isinstance(layer, dict)), value]
    return {key: item for layer in layers for key, item in layer.items() if isinstance(key, str) and key != "<<"}


def items(value: object) -> list[object]:
    """The value as a list. CI files may give a single item without one."""
    return value if isinstance(value, list) else [value] if value else []


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def texts(value: object) -> Iterator[tuple[str, str]]:
    """The entries of a mapping whose values are text."""
    return ((key, item) for key, item in mapping(value).items() if isinstance(item, str))


def at(value: object, *keys: str) -> object:
    for key in keys:
        value = mapping(value).get(key)
    return value
