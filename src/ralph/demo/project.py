"""A small real project: a text library with one function, its test, and a PRD for three more."""

import json
import shlex
import shutil
import sys
from pathlib import Path

from ralph.workspace.git import Git

_FILES = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# textkit\n\nSmall text helpers. Run the tests with `python3 -m unittest`.\n",
    "textkit.py": '''\
"""Small text helpers."""

import re


def squeeze(text):
    """Collapses each run of white space into one space."""
    return re.sub(r"\\s+", " ", text).strip()
''',
    "test_textkit.py": """\
import unittest

import textkit


class TextkitTest(unittest.TestCase):
    def test_squeeze(self):
        self.assertEqual(textkit.squeeze("  a \\n b "), "a b")
""",
}
_STORIES = [
    ("Count words", "word_count(text)", ['word_count("one two  three") is 3', 'word_count("") is 0']),
    (
        "Make slugs",
        "slugify(text)",
        ['slugify("Ralph Loop") is "ralph-loop"', 'slugify("Hello, World!") is "hello-world"'],
    ),
    (
        "Shorten text",
        "shorten(text, words)",
        ['shorten("a b c", 2) is "a b…"', 'shorten("a b", 2) is "a b"', "It uses word_count"],
    ),
]


def create_project(folder: Path, *, scripted_agent: bool) -> None:
    stories = [
        {
            "id": f"US-{number:03}",
            "title": title,
            "description": f"Add {signature} to textkit.py, with tests in test_textkit.py.",
            "acceptanceCriteria": criteria,
            "priority": number,
            "passes": False,
            "notes": "",
        }
        for number, (title, signature, criteria) in enumerate(_STORIES, 1)
    ]
    prd = {"project": "textkit", "branchName": "ralph/text-helpers", "description": "Three text helpers."}
    config: dict[str, object] = {"checks": [f"{_python()} -B -m unittest"], "prove": True, "retryDelayMs": 1000}
    if scripted_agent:
        config |= {"agent": "scripted", "agents": {"scripted": {"command": [sys.executable, "-m", "ralph.demo.agent"]}}}
    files = _FILES | {
        "prd.json": json.dumps(prd | {"userStories": stories}, indent=2, ensure_ascii=False) + "\n",
        ".ralph/config.json": json.dumps(config, indent=2) + "\n",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")
    git = Git(folder)
    git("init", "--quiet", "--initial-branch=main")
    own = {
        "user.name": "Ralph demo",
        "user.email": "demo@localhost",
        "commit.gpgSign": "false",
        "core.hooksPath": ".git/hooks",
    }
    for key, value in own.items():
        git("config", key, value)
    git("add", "--all")
    git("commit", "--quiet", "--message=Start textkit")


def _python() -> str:
    return "python3" if shutil.which("python3") else shlex.quote(sys.executable)
