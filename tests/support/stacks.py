"""One small project for each test runner: `add` and `mul`, each with a test."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support import forked_pytest
from tests.support.needs import need

_TOOLS = Path(__file__).parents[2] / ".tools"
_UNUSED_PLUGINS = (  # Of pytest's own. Loading them is a fifth of each of its runs here.
    "debugging doctest faulthandler junitxml legacypath logging pastebin setuponly setupplan stepwise threadexception "
    "unittest unraisableexception"
)

# A fork cannot be reached from a sandbox, and would not see a module that takes pytest's place.
_PYTHON = """
case "$*" in "-B -m pytest"*)
    if [ -S {address} ] && [ ! -e pytest.py ]; then
        shift 3
        exec {python} -ISc {client} {address} "$@"
    fi
esac
exec {python} "$@"
"""


@dataclass(frozen=True)
class Stack:
    check: str
    programs: tuple[str, ...]
    source: str
    files: dict[str, str]

    def set_up(self, project, **files):
        for name in self.programs:
            (project.bin / name).symlink_to(need(_find(name), name))
        project.env |= {"GOCACHE": str(_TOOLS / "go-cache"), "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
        project.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "NPM_CONFIG_UPDATE_NOTIFIER": "false"}
        project.env |= {"PYTEST_ADDOPTS": " ".join(f"-p no:{name}" for name in _UNUSED_PLUGINS.split())}
        if "pytest" in self.check:
            words = {
                "python": sys.executable,
                "client": forked_pytest.CLIENT,
                "address": forked_pytest.server_address(),
            }
            project.program("python3", _PYTHON.format_map({name: shlex.quote(word) for name, word in words.items()}))
        for name, text in (self.files | files).items():
            project.write(name, text)
        project.configure(checks=[self.check])

    @property
    def break_add(self):
        """A shell command that makes `add` wrong."""
        return f"sed 's/a + b/a - b + 100/' {self.source} > new && mv new {self.source}"


@functools.cache
def _find(name):
    if name in ("cargo", "rustc", "rustdoc") and shutil.which("rustup"):  # Its proxies need the real HOME.
        return subprocess.run(["rustup", "which", name], capture_output=True, text=True).stdout.strip()
    return shutil.which(name, path=os.pathsep.join([str(_TOOLS / "go/bin"), os.environ["PATH"]]))


PYTEST = Stack(
    "python3 -B -m pytest",
    (),
    "calc.py",
    {
        "calc.py": "def add(a, b):\n    return a + b\n\n\ndef mul(a, b):\n    return a * b\n",
        "tests/test_add.py": "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
        "tests/test_mul.py": "from calc import mul\n\n\ndef test_mul():\n    assert mul(2, 3) == 6\n",
        "pyproject.toml": '[project]\nname = "calc"\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n',
    },
)
MAKE = Stack(
    "make test",
    (),
    "calc.py",
    {
        "calc.py": PYTEST.files["calc.py"],
        "add_cases.py": "from calc import add\n\nassert add(1, 2) == 3\n",
        "mul_cases.py": "from calc import mul\n\nassert mul(2, 3) == 6\n",
        "Makefile": ".PHONY: test\ntest:\n\tpython3 -B add_cases.py\n\tpython3 -B mul_cases.py\n",
    },
)
_NODE_TEST = """\
const test = require("node:test");
const assert = require("node:assert");
const {{ {name} }} = require("../calc.js");

test("{name} works", () => {{
  assert.equal({name}({case});
}});
"""
NODE = Stack(
    "npm test",
    ("node", "npm"),
    "calc.js",
    {
        "calc.js": "exports.add = (a, b) => a + b;\nexports.mul = (a, b) => a * b;\n",
        "spec/add.test.js": _NODE_TEST.format(name="add", case="1, 2), 3"),
        "spec/mul.test.js": _NODE_TEST.format(name="mul", case="2, 3), 6"),
        "package.json": '{\n  "name": "calc",\n  "scripts": {\n    "test": "node --test"\n  }\n}\n',
    },
)
_GO_TEST = """\
package calc

import "testing"

func Test{name}(t *testing.T) {{
	if {name}({case} {{
		t.Fatal("{name} is wrong")
	}}
}}
"""
GO = Stack(
    "go test -trimpath -vet=off ./...",
    ("go",),
    "calc.go",
    {
        "go.mod": "module calc\n\ngo 1.19\n",
        "calc.go": "package calc\n\nfunc Add(a, b int) int { return a + b }\n\nfunc Mul(a, b int) int { return a * b }\n",
        "add_test.go": _GO_TEST.format(name="Add", case="1, 2) != 3"),
        "mul_test.go": _GO_TEST.format(name="Mul", case="2, 3) != 6"),
    },
)
CARGO = Stack(
    "cargo test",
    ("cargo", "rustc", "rustdoc", "cc", "ld"),
    "src/lib.rs",
    {
        ".gitignore": "/target\nCargo.lock\n",
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
        "src/lib.rs": """\
pub fn add(a: i32, b: i32) -> i32 {
    a + b
}

pub fn mul(a: i32, b: i32) -> i32 {
    a * b
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(add(1, 2), 3);
    }

    #[test]
    fn multiplies() {
        assert_eq!(mul(2, 3), 6);
    }
}
""",
    },
)
