"""Describes values, schemas and Python objects as JSON, and finds what one description has lost of another."""

import inspect
import json
import typing

import msgspec

REQUIRED = "(required)"  # The one list that may shrink but not grow, since old callers give no more than it names.
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
_WIDTH = 160


def losses(released, today, place=""):
    """Lists what `today` has dropped or changed. It may have more keys, and more items in its lists."""
    if isinstance(released, dict) and isinstance(today, dict):
        found = []
        for key, value in released.items():
            if key not in today:
                found.append(f"{place}{key} is gone")
            elif key == REQUIRED:
                found += [f"{place}{name} is now required" for name in today[key] if name not in value]
            else:
                found += losses(value, today[key], f"{place}{key} > ")
        return found
    if isinstance(released, list) and isinstance(today, list):
        return [f"{place}{item} is gone" for item in released if item not in today]
    return [] if released == today else [f"{place}was {released!r}, is now {today!r}"]


def assert_kept(released, today):
    __tracebackhide__ = True
    lost = losses(released, today)
    assert not lost, "Compared with the release:\n" + "\n".join(lost)


def keys_of(*values):
    """Maps the path of every key in some JSON values to the types seen there. File names become `*`."""
    found = {}

    def visit(value, path):
        types = found.setdefault(path or "(whole)", [])
        if value is not None and _JSON_TYPES[type(value)] not in types:
            types.append(_JSON_TYPES[type(value)])
        if isinstance(value, dict):
            for key, item in value.items():
                visit(item, _joined(path, "*" if "." in key or "/" in key else key))
        elif isinstance(value, list):
            for item in value:
                visit(item, f"{path}[]")

    for value in values:
        visit(value, "")
    return found


def fields_of(schema):
    """Maps the path of every field in a JSON Schema to its types, choices and default. Class names are left out."""
    found = {}

    def visit(node, path):
        facts = found.setdefault(path or "(whole)", {})
        if "$ref" in node:
            visit(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for alternative in node.get("anyOf", ()):
            visit(alternative, path)
        _add_facts(facts, node)
        for name, inner in node.get("properties", {}).items():
            visit(inner, _joined(path, name))
        if isinstance(node.get("additionalProperties"), dict):
            visit(node["additionalProperties"], _joined(path, "*"))
        if isinstance(node.get("items"), dict):
            visit(node["items"], f"{path}[]")

    visit(schema, "")
    return found


def _add_facts(facts, node):
    if "type" in node:
        facts.setdefault("types", []).extend([node["type"]] if isinstance(node["type"], str) else node["type"])
    if choices := node.get("enum") or node.get("propertyNames", {}).get("enum"):
        facts["choices"] = choices
    if "default" in node and not isinstance(node["default"], dict):  # An object may gain keys, and each has its own.
        facts["default"] = json.dumps(node["default"])
    if "properties" in node:
        facts[REQUIRED] = node.get("required", [])


def described(thing):
    """Describes a class, a function, a type alias or a constant by what its users can rely on."""
    if members := typing.get_args(thing):
        return [getattr(member, "__name__", member) for member in members]
    if inspect.isclass(thing):
        return _class(thing)
    if inspect.isfunction(thing):
        return {"async": inspect.iscoroutinefunction(thing)} | _parameters(thing)
    return _shown(thing)


def as_text(value, indent=""):
    """Formats JSON with short values and the items of lists on one line each, so that it is easy to review."""
    line, inner = json.dumps(value, ensure_ascii=False), indent + " "
    if len(line) <= _WIDTH or not isinstance(value, dict | list):
        return line
    if isinstance(value, list):
        items = (inner + json.dumps(item, ensure_ascii=False) for item in value)
        return "[\n" + ",\n".join(items) + f"\n{indent}]"
    items = (f"{inner}{json.dumps(key)}: {as_text(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"


def _class(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("ralph")]
    names = {name for base in own for name in vars(base) if not name.startswith("_") or name == "__iter__"}
    facts = {"bases": [base.__name__ for base in kind.__mro__[1:-1] if base in own or issubclass(base, Exception)]}
    if not issubclass(kind, Exception):
        facts["()"] = _parameters(kind)
    if inspect.isabstract(kind) or not issubclass(kind, msgspec.Struct | tuple):
        facts[REQUIRED] = sorted(getattr(kind, "__abstractmethods__", ()))
    fields = getattr(kind, "__struct_fields__", getattr(kind, "_fields", ()))
    for name in sorted(names.difference(fields)):
        member = getattr(kind, name)
        facts[name] = "attribute" if inspect.isdatadescriptor(member) else described(member)
    return facts


def _parameters(function):
    is_struct = inspect.isclass(function) and issubclass(function, msgspec.Struct)
    factories = {field.name: field.default_factory for field in msgspec.structs.fields(function)} if is_struct else {}
    facts = {REQUIRED: []}
    for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            facts["*" if parameter.kind is parameter.VAR_POSITIONAL else "**"] = {}
            continue
        facts[name] = {} if parameter.kind is parameter.KEYWORD_ONLY else {"position": position}
        if parameter.default is parameter.empty:
            facts[REQUIRED].append(name)
        else:
            facts[name]["default"] = _shown(factories[name]() if callable(factories.get(name)) else parameter.default)
    return facts


def _shown(value):
    """Gives the `repr`, without the fields of a struct that has only defaults, since a release may add fields."""
    if isinstance(value, msgspec.Struct) and value == type(value)():
        return f"{type(value).__name__}()"
    return repr(value)


def _joined(path, name):
    return f"{path}.{name}" if path else name
