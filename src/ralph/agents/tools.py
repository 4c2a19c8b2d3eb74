"""Describing an agent's tool call to a person."""

_MAIN_ARGUMENTS = ("command", "cmd", "file_path", "filePath", "pattern", "path", "url", "query", "description")


def tool_detail(arguments: object) -> str:
    """The argument that says most about the call: its command, its file, what it looks for."""
    if not isinstance(arguments, dict):
        return ""
    return next((str(arguments[name]) for name in _MAIN_ARGUMENTS if arguments.get(name)), "")
