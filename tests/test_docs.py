"""The manual matches the code, and its examples work."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest

from ralph.backlog.prd import Prd
from ralph.cli.main import ralph
from ralph.config import load_config
from ralph.events import EVENT_TYPES
from ralph.options import Options
from scripts.reference import DOCS, pages

PAGES = {page.name: page for page in (DOCS.parent / "README.md", *sorted(DOCS.glob("*.md")))}

ALL_ROUNDER = """
    def say(text):
        emit({"type": "result", "result": text, "total_cost_usd": 0.01})

    if "into a backlog for this repository" in prompt:
        say(json.dumps({"project": "shop", "userStories": [{"id": "US-1", "title": "Export", "acceptanceCriteria": ["c"]}]}))
    elif phase != "implement":
        say("simple\\nREADY_FOR_NEXT_TASK")
    else:
        write(f"call-{call}"); complete()
"""


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(), re.M | re.S)


@pytest.mark.parametrize(("name", "text"), pages().items(), ids=pages())
def test_the_references_are_current(name, text):
    assert (DOCS / name).read_text() == text, "Run `make docs`."


def test_the_command_reference_gives_each_command_all_its_options():
    own, _, shared = PAGES["commands.md"].read_text().partition("## Shared options\n")
    contexts = [click.Context(ralph, info_name="ralph")]
    for parent in contexts:
        if isinstance(group := parent.command, click.Group) and parent.info_name != "ticket":
            inner = {name: group.get_command(parent, name) for name in group.list_commands(parent)}
            contexts += [click.Context(command, parent, name) for name, command in inner.items() if not command.hidden]
    assert len(contexts) > 40
    for context in contexts[1:]:
        name = context.command_path.removeprefix("ralph ")
        entries = [next(entry for entry in own.split("\n- ") if re.match(rf"\*\*`ralph {name}[ `]", entry))]
        entries += [entry for entry in shared.split("\n- ") if f"`{name}`" in entry.partition("\n")[0]]
        listed = re.findall(r"^  - `(.*?)`", "\n".join(entries), re.M)
        options = [
            option for option in context.command.params if isinstance(option, click.Option) and not option.hidden
        ]
        assert sorted(listed) == sorted(option.get_help_record(context)[0] for option in options), name


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[name].read_text()):
        file = PAGES[name].parent / (target or name)
        assert file.exists(), target
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert name == "README.md" or f"(docs/{name})" in PAGES["README.md"].read_text()


def test_every_command_line_parses():
    lines = [line for page in PAGES.values() for line in re.findall(r"^ *(?:\$ )?ralph (.*)", page.read_text(), re.M)]
    assert len(lines) > 30
    for line in lines:
        words = shlex.split(line.partition(" > ")[0].partition(" | ")[0], comments=True)
        command, context = ralph, click.Context(ralph)
        while isinstance(command, click.Group) and words and (inner := command.get_command(context, words[0])):
            command, words = inner, words[1:]
        assert command is not ralph, line
        command.make_parser(context).parse_args(words)


def test_every_json_example_is_a_valid_config_or_prd(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    (tmp_path / ".ralph").mkdir()
    examples = [block for name in PAGES for block in blocks(name, "json") if "event" not in json.loads(block)]
    assert len(examples) > 5
    for example in examples:
        if "userStories" in example:
            assert Prd(Path("prd.json")).parse({Path("prd.json"): example.encode()}).tasks
        else:
            (tmp_path / ".ralph/config.json").write_text(example)
            load_config(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["getting-started.md", "tasks.md", "runs.md", "parallel.md", "public-surface.md"])
def test_the_examples_of_a_page_run_in_order(project, name):
    project.fake_claude(ALL_ROUNDER)
    project.write("Makefile", "test:\n\ttrue\n")
    project.write("idea.md", "Export orders.")
    for template in blocks(name, "jinja"):
        project.write(".ralph/prompts/implement.md", template)
    project.prd(1)
    commands = [["sh", "-ec", block] for block in blocks(name, "sh")]
    commands += [["python3", "-c", block] for block in blocks(name, "python")]
    assert commands
    for command in commands:
        done = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_public_options_and_events_exist_as_listed():
    page = PAGES["public-surface.md"].read_text()
    options = re.search(r"^\| `ralph.Options` \| (.*)", page, re.M)[1]
    assert set(re.findall(r"`(\w+)`", options)) == set(Options.__struct_fields__)
    rows = re.findall(
        r"^\| `(\w+)` \| (.*) \|", page.partition("These events are public")[2].partition("\n## ")[0], re.M
    )
    assert len(rows) > 10
    for tag, fields in rows[1:]:
        assert set(re.findall(r"`(\w+)`", fields)) <= set(EVENT_TYPES[tag].__struct_encode_fields__)


def test_completion_offers_commands_and_flags(folder):
    script = 'eval "$(ralph completion bash)"; COMP_WORDS=(ralph run --par); COMP_CWORD=2; _ralph_completion ralph; echo $COMPREPLY'
    assert (
        subprocess.run(["bash", "-c", script], env=folder.env, capture_output=True, text=True).stdout == "--parallel\n"
    )
