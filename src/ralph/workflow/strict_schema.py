"""Whether every provider's structured output takes a JSON Schema. One that does not would fail the call."""

import json
from typing import Any

# Only what both OpenAI and Anthropic take is listed, so that an unknown keyword counts as refused.
_ANYWHERE = {"title", "description"}
_FOR_SCALARS = {"type", "enum", "const"}
_MOST_DEPTH = 10  # It also rules out a schema that refers to itself.
_MOST_CHARS = 15_000  # Providers limit the number of properties, and of values in enums.


def strict_form(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema to give to a provider, or None if one might refuse it."""
    whole = {key: item for key, item in schema.items() if key != "$schema"}
    root = {key: item for key, item in whole.items() if key != "$defs"}
    definitions = {f"#/$defs/{name}": item for name, item in whole.get("$defs", {}).items()}
    if root.get("type") != "object" or len(json.dumps(whole)) > _MOST_CHARS:
        return None
    return whole if all(_is_strict(node, definitions, 0) for node in (root, *definitions.values())) else None


def _is_strict(node: object, definitions: dict[str, Any], depth: int) -> bool:
    if not isinstance(node, dict) or depth > _MOST_DEPTH:
        return False
    keywords, kinds = node.keys() - _ANYWHERE, node.get("type", [])
    kinds = {kinds} if isinstance(kinds, str) else set(kinds)
    if node.keys() == {"$ref"}:
        fits, parts = True, [definitions.get(node["$ref"])]
    elif keywords == {"anyOf"}:
        fits, parts = True, node["anyOf"]
    elif "object" in kinds:
        properties = node.get("properties", {})
        fits = keywords == {"type", "properties", "required", "additionalProperties"}
        fits = fits and node["additionalProperties"] is False and set(node["required"]) == properties.keys()
        parts = list(properties.values())
    elif "array" in kinds:
        fits, parts = keywords == {"type", "items"}, [node.get("items")]
    else:
        values = [*node.get("enum", ()), node.get("const")]
        fits = bool(kinds) and keywords <= _FOR_SCALARS and not any(isinstance(one, dict | list) for one in values)
        parts = []
    return fits and all(_is_strict(part, definitions, depth + 1) for part in parts)
