"""Which schemas go to a provider's structured output, and which are refused before any call."""

import pytest

from ralph.errors import Refusal
from ralph.report import strict_object
from ralph.workflow.answer_schema import AnswerSchema

TEXT = {"type": "string"}
DEFINED = {"$defs": {"name": TEXT}}


@pytest.mark.parametrize(
    "schema",
    [
        strict_object(a={"type": ["string", "null"], "enum": ["x", None], "description": "A choice."}),
        strict_object(a={"type": "array", "items": strict_object(b={"anyOf": [TEXT, {"type": "integer"}]})}),
        strict_object(oneOf=TEXT, uniqueItems=TEXT, type=TEXT),
        strict_object(a={"$ref": "#/$defs/name"}) | DEFINED,
    ],
)
def test_what_every_provider_takes_is_sent(schema):
    assert AnswerSchema({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema).native == schema


@pytest.mark.parametrize(
    "part",
    [
        {"oneOf": [TEXT, {"type": "integer"}]},
        {"allOf": [TEXT]},
        {"not": TEXT},
        {"anyOf": [TEXT], "type": "string"},
        {"anyOf": [{"type": "object"}]},
        {"type": "array", "items": TEXT, "uniqueItems": True},
        {"type": "array", "items": TEXT, "maxItems": 3},
        {"type": "array", "prefixItems": [TEXT]},
        {"type": "array"},
        {"type": ["object", "null"], "properties": {"b": TEXT}},
        strict_object(b=TEXT) | {"required": []},
        strict_object(b=TEXT) | {"patternProperties": {"^x": TEXT}},
        {"type": "integer", "minimum": 1},
        {"type": "string", "pattern": "(?=a)"},
        {"type": "string", "enum": [str(number) for number in range(5000)]},
        {"enum": ["x"]},
        {"$ref": "#"},
        {"$ref": "#/properties/first"},
        {"$ref": "#/$defs/name", "description": "Nothing may stand beside a reference."},
        {"$ref": "https://json-schema.org/draft/2020-12/schema"},
        {},
        True,
    ],
    ids=lambda part: str(part)[:60],
)
def test_what_a_provider_might_refuse_is_not_sent(part):
    assert AnswerSchema(strict_object(first=TEXT, a=part) | DEFINED).native is None


def test_a_definition_that_refers_to_itself_is_not_sent():
    node = strict_object(children={"type": "array", "items": {"$ref": "#/$defs/node"}})
    assert AnswerSchema(strict_object(root={"$ref": "#/$defs/node"}) | {"$defs": {"node": node}}).native is None


@pytest.mark.parametrize("target", ["#/$defs/missing", "other.json"])
def test_a_reference_that_leads_nowhere_is_refused(target):
    with pytest.raises(Refusal, match="not a part of it"):
        AnswerSchema(strict_object(a={"type": "array", "items": {"$ref": target}}))
