import json
import sys
import tomllib
from pathlib import Path

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from ralph.mcp.hosts import Host, register
from ralph.mcp.settings import parse_settings, with_settings

FILES = {
    "claude": ".claude.json",
    "codex": ".codex/config.toml",
    "opencode": ".config/opencode/opencode.json",
    "gemini": ".gemini/settings.json",
}
WANTED = {"servers": {"ralph": {"command": "/a b/python", "args": ["-m", "ralph"], "timeout": 5}}}

keys = st.sampled_from(["a", "b c", "//", "é", "ralph", "servers"])
values = st.booleans() | st.integers(0, 9) | st.sampled_from(["http://x/*y*/", 'q",}', "\\", "#"])
tables = st.dictionaries(keys, st.recursive(values, lambda inner: st.dictionaries(keys, inner), max_leaves=4))
configs = st.builds(
    lambda rest, servers, own: (
        rest | ({} if servers is None else {"servers": servers | ({"ralph": own} if own else {})})
    ),
    tables.map(lambda table: {key: item for key, item in table.items() if key != "servers"}),
    st.none() | tables.map(lambda table: {key: item for key, item in table.items() if key != "ralph"}),
    st.sampled_from([None, {"env": {"A": "1"}}]),
)


def with_ralph(config):
    servers = config.get("servers", {})
    return config | {"servers": servers | {"ralph": servers.get("ralph", {}) | WANTED["servers"]["ralph"]}}


def only_adds(before, after):
    rest = iter(after)
    return all(character in rest for character in before)


def home_file(project, name, content):
    file = project.base / "home" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode())
    return file


@given(configs, st.sampled_from([None, 2, "\t"]), st.sampled_from(["\n", "\r\n", ' // "{\n', " /* }, */\n"]))
def test_a_json_edit_only_adds(config, indent, line_end):
    text, path = f"{json.dumps(config, indent=indent)}\n".replace("\n", line_end), Path("a.json")

    edited = with_settings(text, path, WANTED)

    assert parse_settings(edited, path) == with_ralph(config)
    assert only_adds(text, edited)
    assert with_settings(edited, path, WANTED) == edited
    if "/" not in line_end:
        assert json.loads(edited) == with_ralph(config)


@pytest.mark.parametrize(("name", "text"), [("a.json", '{"a": 1}'), ("a.json", ""), ("a.toml", "a = 1\n")])
def test_a_byte_order_mark_is_kept(tmp_path, name, text):
    file = tmp_path / name
    file.write_bytes(f"\ufeff{text}".encode())
    host = Host(lambda: file, "servers", lambda _: {"command": "ralph"})

    assert (register(host), register(host)) == (True, False)
    assert file.read_text("utf-8").rfind("\ufeff") == 0


@given(configs, st.sampled_from(["\n", "\r\n", " # note\n"]))
def test_a_toml_edit_only_adds(config, line_end):
    text, path = tomlkit.dumps(config).replace("\n", line_end), Path("a.toml")

    edited = with_settings(text, path, WANTED)

    assert tomllib.loads(edited) == with_ralph(config)
    assert only_adds(text, edited)
    assert with_settings(edited, path, WANTED) == edited


@pytest.mark.parametrize(
    "text",
    [
        'servers = { other = { command = "x" } }\n',
        'servers.other.command = "x"\nlast = 1\n',
        '[servers.other]\ncommand = "x"\n[between]\n[servers.third]\ncommand = "y"',
    ],
)
def test_the_other_ways_to_write_a_toml_table_work(text):
    assert tomllib.loads(with_settings(text, Path("a.toml"), WANTED)) == with_ralph(tomllib.loads(text))


@pytest.mark.parametrize("host", FILES)
def test_installing_writes_a_private_file_once_and_doctor_knows(folder, host):
    folder.agent("complete()")
    file = folder.base / "home" / FILES[host]

    assert f"Registered Ralph in {file}" in folder.ralph("mcp", "install", host).out
    assert sys.executable in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    assert "already registered" in folder.ralph("mcp", "install", host).out
    assert f"the `ralph` tool is offered to {host}" in folder.ralph("doctor").out

    file.write_text(file.read_text().replace(sys.executable, "/gone/python"))
    assert f"! mcp      {host} starts Ralph with /gone/python, which is gone" in folder.ralph("doctor").out


def test_an_older_entry_is_updated_and_all_else_stays(folder):
    before = """\
{
    // Mine.
    "mcp": {
        "ralph": {"type": "local", "command": ["old"], "timeout": 5, "environment": {"A": "1"},}, /* Too short. */
    },
}
"""
    real = home_file(folder, "dotfiles/opencode", before)
    link = folder.base / "home/.config/opencode/opencode.jsonc"
    link.parent.mkdir()
    link.symlink_to(real)

    ran = folder.ralph("mcp", "install", "opencode")

    command = json.dumps([sys.executable, "-P", "-m", "ralph", "mcp", "--preset", "relentless"])
    assert real.read_text() == before.replace('["old"]', command).replace(": 5,", ": 604800000,")
    assert link.is_symlink()
    assert "no usable agent" in ran.out


@pytest.mark.parametrize(
    ("host", "content", "message"),
    [
        ("claude", '{"a": ', "not valid JSON"),
        ("claude", "[]", "does not hold a JSON object"),
        ("gemini", '{"mcpServers": []}', '"mcpServers" should hold'),
        ("codex", "a = ", "not valid TOML"),
    ],
)
def test_a_config_that_cannot_be_read_is_left_alone(folder, host, content, message):
    file = home_file(folder, FILES[host], content)

    ran = folder.ralph("mcp", "install", host)

    assert (ran.code, message in ran.err, file.read_text()) == (2, True, content)
