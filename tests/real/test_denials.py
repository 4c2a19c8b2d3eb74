"""What the real programs' default permissions refuse is listed under Needs you, with a setting that works."""

import json
import sys

import pytest

from tests.real.bench import prd
from tests.real.script import Shell, Tool, complete, steps

pytestmark = pytest.mark.real

MCP_SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    version = request.get("params", {}).get("protocolVersion")
    results = {
        "initialize": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "db", "version": "1"}},
        "tools/list": {"tools": [{"name": "query", "description": "Query", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "ROWS"}]},
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}), flush=True)
"""


def denials(bench, agent, arguments):
    config = {"agents": {agent: {"args": arguments}}}
    bench.commit({"prd.json": prd("Greet"), "server.py": MCP_SERVER, ".ralph/config.json": config})
    result = json.loads(bench.ralph("run", "--agent", agent, "--json").stdout)
    return [item["text"] for item in result["attention"] if "was denied" in item["text"]]


@pytest.mark.parametrize("allowed", [False, True])
def test_claude_code(bench, allowed):
    home = bench.env["HOME"]
    servers = {"mcpServers": {"db": {"command": sys.executable, "args": ["server.py"], "alwaysLoad": True}}}
    remedies = ["--allowedTools", "mcp__db__query", "--add-dir", home]
    bench.model.script = steps(
        Tool("mcp__db__query"),
        Tool("Write", {"file_path": f"{home}/outside", "content": "x"}),
        Tool("Write", {"file_path": str(bench.project / ".npmrc"), "content": "x"}),
        Shell("mkdir -p .husky && echo x > .husky/pre-commit"),
        complete(),
    )

    *others, guarded = denials(bench, "claude", ["--mcp-config", json.dumps(servers), *remedies * allowed])

    assert all(words in guarded for words in ("/.npmrc, mkdir -p .husky", "bypassPermissions"))
    if allowed:
        assert others == []
    else:
        assert ('"--allowedTools", "mcp__db__query"' in others[0], '"--add-dir"' in others[1]) == (True, True)


@pytest.mark.parametrize("allowed", [False, True])
def test_codex(bench, allowed):
    cache = f"{bench.env['HOME']}/bin"
    approval = ', default_tools_approval_mode = "approve"' * allowed
    server = f'mcp_servers.db={{command = "{sys.executable}", args = ["server.py"], required = true{approval}}}'
    tmp_is_closed = "sandbox_workspace_write.exclude_slash_tmp=true"  # The test's home is in there.
    slow_and_quick = Shell(f"sleep 1; mkdir {cache}/uv"), Shell(f"mkdir {cache}/npm")
    bench.model.script = steps(Tool("mcp__db.query"), *slow_and_quick, complete())

    found = denials(bench, "codex", ["-c", server, "-c", tmp_is_closed, *["--add-dir", cache] * allowed])

    if allowed:
        assert (found, "ROWS" in bench.model.requests[-1].results[0]) == ([], True)
    else:
        assert "db.query. To allow it, set default_tools_approval_mode" in found[0]
        assert any(f'write to {cache}/uv, add "--add-dir"' in text for text in found)
        assert any(f"{cache}/npm" in text or "a command that its sandbox stopped" in text for text in found)
