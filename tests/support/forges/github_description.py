"""GitHub's published descriptions of its REST and GraphQL APIs, and checking requests and replies against them."""

import functools
import json
from pathlib import Path

from jsonschema import Draft4Validator, FormatChecker, validators
from jsonschema.exceptions import best_match

DESCRIPTION = Path(__file__).parents[3] / ".tools/github-api/api.github.com.json"
# Any operation may give these, though the description lists them only for some.
_GENERAL_ERRORS = (301, 307, 401, 403, 404, 429, 502)
_BLANKS = {"integer": 0, "number": 0, "boolean": False, "array": [], "string": ""}
_FORMATS = {"date-time": "2020-01-01T00:00:00Z", "uri": "https://example.com/"}


class Violation(Exception):
    pass


@functools.cache
def _description():
    return json.loads(DESCRIPTION.read_bytes())


@functools.cache
def graphql_schema():
    from graphql import build_client_schema

    published = json.loads(DESCRIPTION.with_name("schema.json").read_bytes())
    return build_client_schema(published.get("data", published), assume_valid=True)


def _resolved(node):
    while "$ref" in node:
        node = functools.reduce(dict.__getitem__, node["$ref"].split("/")[1:], _description())
    return node


def _named(name):
    return {"$ref": f"#/components/schemas/{name}"}


def _or_null(keyword):
    """OpenAPI 3.0 adds `nullable` to JSON Schema."""

    def check(validator, value, instance, schema):
        if instance is not None or not schema.get("nullable"):
            yield from Draft4Validator.VALIDATORS[keyword](validator, value, instance, schema)

    return check


def _follow(validator, ref, instance, schema):
    yield from validator.descend(instance, _resolved(schema))


_KEYWORDS = {keyword: _or_null(keyword) for keyword in ("type", "enum", "oneOf", "anyOf", "allOf")}
_Validator = validators.extend(Draft4Validator, _KEYWORDS | {"$ref": _follow})


def _check(value, schema, what):
    if error := best_match(_Validator(schema, format_checker=FormatChecker()).iter_errors(value)):
        raise Violation(f"{what}, at {error.json_path}: {error.message[:300]}")


def made(schema_name, /, **fields):
    """An object with these fields, and a blank for each other that the description requires."""
    return _filled(_named(schema_name), fields)


def _filled(schema, given):
    properties = (schema := _resolved(schema)).get("properties", {})
    if unknown := given.keys() - properties.keys():
        raise Violation(f"{schema.get('title')} has no {unknown}")
    return {name: _blank(properties[name]) for name in schema.get("required", ()) if name not in given} | given


def _blank(schema):
    schema = _resolved(schema)
    if schema.get("nullable"):
        return None
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return _filled(schema, {})
    return _FORMATS.get(schema.get("format"), _BLANKS[schema["type"]])


class Operation:
    def __init__(self, method, template):
        self._name = f"{method} {template}"
        self._described = _description()["paths"][template][method.lower()]
        self._valid = set()  # Hashes, so that a long list with one new item is quick to check.

    def check_request(self, in_path, query, body):
        parameters = {
            (each["in"], each["name"]): each for each in map(_resolved, self._described.get("parameters", ()))
        }
        for place, values in (("path", in_path), ("query", query)):
            for name, text in values.items():
                if (place, name) not in parameters:
                    raise Violation(f"{self._name} has no parameter {name}")
                schema = _resolved(parameters[place, name]["schema"])
                is_number = schema.get("type") == "integer" and text.isdecimal()
                _check(int(text) if is_number else text, schema, f"{self._name}, parameter {name}")
        if "requestBody" in self._described:
            schema = _resolved(self._described["requestBody"]["content"]["application/json"]["schema"])
            _check(body, schema | {"additionalProperties": False}, f"{self._name}, request")
        elif body is not None:
            raise Violation(f"{self._name} takes no body")

    def check_reply(self, status, body):
        if described := self._described["responses"].get(str(status)):
            content = _resolved(described).get("content")
            schema = content["application/json"]["schema"] if content else {"enum": [None]}
        elif status in _GENERAL_ERRORS:
            schema = _named("basic-error")
        else:
            raise Violation(f"{self._name} never answers {status}")
        is_list = schema.get("type") == "array" and isinstance(body, list)
        for item in body if is_list else [body]:
            if (key := hash((status, json.dumps(item)))) not in self._valid:
                _check(item, schema["items"] if is_list else schema, f"{self._name}, reply {status}")
                self._valid.add(key)
