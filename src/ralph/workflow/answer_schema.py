"""Asking an agent for a value that fits a JSON Schema, and holding it to that."""

import json
import re
from typing import Any, cast

import jsonschema
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from ralph.calls.client import Answer
from ralph.errors import Refusal
from ralph.outcomes import Failed
from ralph.workflow.strict_schema import strict_form

_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL)


class AnswerSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        try:
            if not isinstance(schema, dict):
                raise jsonschema.SchemaError("it must be a dict")
            kind = jsonschema.validators.validator_for(schema)
            kind.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise Refusal(f"The schema is not a valid JSON Schema: {error.message}.") from error
        resource = Resource.from_contents(schema, default_specification=DRAFT202012)
        _require_references(resource, Registry().resolver_with_root(resource))
        self.native = strict_form(schema)  # For the agent's own structured output.
        self._validator = kind(schema, registry=Registry())  # An empty registry fetches no `$ref`.
        self.instruction = f"\n\nEnd with one JSON value that fits this JSON Schema:\n{json.dumps(schema)}\n"

    def read(self, answer: Answer) -> object | Failed:
        message = answer.message.replace(self.instruction.strip(), "")  # An echoed schema is no answer.
        try:
            value = _value_in(Answer(message, answer.structured, answer.denied_commands))
        except (ValueError, RecursionError):
            return Failed("report", "Its final message holds no JSON value.")
        if violation := best_match(self._validator.iter_errors(cast(Any, value))):
            return Failed("report", f"Its answer does not fit the schema at {violation.json_path}: {violation.message}")
        return value


def _value_in(answer: Answer) -> object:
    if answer.structured is not None:
        return answer.structured
    message = answer.message.strip()
    fenced = _FENCED.findall(message)[-1:] if message.endswith("```") else []
    for candidate in (message, *fenced):
        try:
            return json.loads(candidate)
        except ValueError:
            continue
    last_line = message.rpartition("\n")[2]
    found = None if last_line.startswith("[") else answer.json_object()
    return json.loads(last_line) if found is None else found


def _require_references(resource: Resource[Any], resolver: Any) -> None:
    """Refuses a `$ref` that leads nowhere, which validation would find only after the call."""
    target = resource.contents.get("$ref") if isinstance(resource.contents, dict) else None
    if target and "//json-schema.org/" not in target:  # The validator knows the standard's own schemas.
        try:
            resolver.lookup(target)
        except Unresolvable as error:
            raise Refusal(f'The schema refers to "{target}", which is not a part of it.') from error
    for part in resource.subresources():
        _require_references(part, resolver.in_subresource(part))
