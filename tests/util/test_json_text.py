"""New JSON files, as a project's formatter wants them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph.util.json_text import new_document

TEXTS = st.text('ab [],"\\\n\t\u2028字', max_size=30)
VALUES = st.recursive(
    TEXTS | st.booleans() | st.none(), lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner)
)


@pytest.fixture(scope="module")
def node_project(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("node")).joinpath("package.json").write_text('{\n\t"name": "a"\n}')
    return folder


@given(VALUES)
def test_the_layout_never_changes_the_value(node_project, value):
    assert json.loads(new_document({"key": value}, node_project)) == {"key": value}


def test_beside_a_package_json_short_arrays_take_one_line_and_its_indent_is_used(node_project, tmp_path):
    value = {"short": ["a", "b"], "long": ["x" * 40, "y" * 40]}
    long = f'\t"long": [\n\t\t"{"x" * 40}",\n\t\t"{"y" * 40}"\n\t]'
    assert new_document(value, node_project).decode() == f'{{\n\t"short": ["a", "b"],\n{long}\n}}\n'
    assert new_document(value, tmp_path).decode() == json.dumps(value, indent=2) + "\n"
