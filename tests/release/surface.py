"""Describes today's public surface, one part a function, through public names and real processes only."""

import asyncio
import importlib.metadata
import json
import re
import sys
import typing
from pathlib import Path

import click
import msgspec
from mcp import Client, StdioServerParameters

import ralph
from ralph import events, jobs, outcomes, workflow
from ralph.agents import base, troubles
from ralph.cli.main import ralph as ralph_command
from ralph.errors import Status
from ralph.usage import UsageTotal
from ralph.web.server import ROUTES
from tests.release.descriptions import REQUIRED, described, fields_of, keys_of
from tests.support.project import wait_until

RECORDING = Path(__file__).with_name("surface.json")

TEMPLATES = "_checks _notes _report _task classify implement objective plan prd research review"
# A template cannot list its variables, so each override reports which of these it was given.
VARIABLES = """
    artifacts backlog checks checks.0.command checks.0.gates commits criteria diff draft earlier_work handoff
    handoff.blocker handoff.compact handoff.evidence handoff.indented handoff.learnings handoff.next_steps
    handoff.status handoff.subtasks handoff.summary list_name loop_prompt max_report_chars max_rounds memory notes
    parked_for progress progress_name protect purpose red request round setback task task.agent task.checks
    task.complexity task.criteria task.depends_on task.description task.id task.is_epic task.key task.label task.mark
    task.model task.notes task.priority task.text task.title
"""

AGENT_OF_EVERY_PHASE = """
    if "<<prd:" in prompt:
        emit({"project": "shop", "userStories": [{"id": "US-1", "title": "Export", "acceptanceCriteria": ["c"]}]})
    elif phase == "review":
        emit({"criteria": [{"number": 1, "met": True, "finding": "seen"}]})
    elif phase != "implement":
        print("complex\\nREADY_FOR_NEXT_TASK")
    elif "handoff.summary" in prompt:
        write(f"call-{call}"); complete(learnings=["A lesson"])
    else:
        carry_on()
"""
AGENT_OF_EVERY_OUTCOME = """
    if task == "S1":
        blocked()
    elif task == "S2":
        write("bad"); complete()
    elif task == "S4":
        carry_on()
    elif task == "S5":
        hang()
    else:
        work()
"""


def commands(_):
    found = {}

    def visit(command, context):
        parameters = command.params
        arguments = [parameter for parameter in parameters if isinstance(parameter, click.Argument)]
        facts = found[context.command_path] = {REQUIRED: []}
        for parameter in parameters:
            names = [*parameter.opts, *parameter.secondary_opts]
            if parameter in arguments:
                names = [f"argument {arguments.index(parameter) + 1}"]
            facts |= dict.fromkeys(names, _parameter(parameter))
            facts[REQUIRED] += names if parameter.required else []
        # Not from `get_params`, which keeps the spellings of whichever context asked first.
        facts |= {name: {"takes": "nothing", "default": False} for name in command.get_help_option_names(context)}
        if isinstance(command, click.Group):
            for name in command.list_commands(context):
                inner = command.get_command(context, name)
                visit(inner, click.Context(inner, context, name, **inner.context_settings))

    visit(ralph_command, click.Context(ralph_command, info_name="ralph", **ralph_command.context_settings))
    [script] = importlib.metadata.entry_points(group="console_scripts", name="ralph")
    return found | {"console script": f"{script.module}:{script.load().__name__}"}


def _parameter(parameter):
    info = parameter.to_info_dict()
    facts = {"takes": "nothing" if info.get("is_flag") else info["type"]["name"], "default": info["default"]}
    if "choices" in info["type"]:
        facts["choices"] = list(info["type"]["choices"])
    if info["multiple"] or info["nargs"] != 1:
        facts["repeats"] = True
    if not info.get("is_flag") and info.get("flag_value") is not None:
        facts["without a value"] = info["flag_value"]
    return facts


def config(project):
    return fields_of(project.ralph("init", "--schema").json)


def python(_):
    adapters = [
        name
        for name, value in vars(base).items()
        if not name.startswith("_") and (typing.get_args(value) or getattr(value, "__module__", "").startswith("ralph"))
    ]
    exports = {module: module.__all__ for module in (ralph, workflow, jobs)} | {base: adapters, troubles: ["diagnose"]}
    plugin = type("Plugin", (base.Agent,), {"launch": None, "reader": None})("name", base.AgentSettings())
    return {"attributes of a plugin": [name for name in vars(plugin) if not name.startswith("_")]} | {
        f"{module.__name__}.{name}": described(getattr(module, name))
        for module, names in exports.items()
        for name in names
    }


def event_types(_):
    """Gives each type's fields as they are stored and printed, and as attributes. The common ones are given once."""
    common = fields_of(msgspec.json.schema(events.Event))
    del common["(whole)"], common["type"]
    found = {"every event": common}
    for tag, kind in events.EVENT_TYPES.items():
        fields = fields_of(msgspec.json.schema(kind))
        found[tag] = {path: facts for path, facts in fields.items() if facts != common.get(path)}
        found[tag]["(attributes)"] = [
            name for name in kind.__struct_fields__ if name not in events.Event.__struct_fields__
        ]
    return found


def outcome_classes(_):
    kinds = typing.get_args(outcomes.AttemptOutcome | outcomes.RoundOutcome)
    return {kind.__struct_config__.tag or kind.__name__: list(kind.__struct_encode_fields__) for kind in kinds}


def exit_codes(_):
    return {
        status: ralph.Result("", status, "", 0, 0, False, None, UsageTotal()).exit_code
        for status in typing.get_args(Status)
    }


def routes(_):
    """Names in a path become `*`, since a client never sees them."""
    return {re.sub(r"\{.*?\}", "*", route.path): sorted(getattr(route, "methods", ["GET"])) for route in ROUTES}


def mcp_tools(project):
    async def ask():
        arguments = ["-m", "ralph", "mcp", "--preset", "relentless"]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=project.env, cwd=project.path)
        async with Client(server) as client:
            return (await client.list_tools()).tools

    project.agent("complete()")
    return {tool.name: fields_of(tool.input_schema) for tool in asyncio.run(ask())}


def phases(project):
    """Runs every phase with every template overridden, for what templates and agents are given."""
    for name in TEMPLATES.split():
        probes = "".join(_probe(variable) for variable in VARIABLES.split())
        project.write(f".ralph/prompts/{name}.md", f'<<{name}:{probes}>>\n{{% include "ralph/{name}.md" %}}')
    project.commit()
    project.agent(AGENT_OF_EVERY_PHASE)
    project.configure(checks=["true"], model="some-model")
    found = _printed(project, "do Export --review --json", "loop Export --json", "prd Export --json")
    found["ralph ticket query"] = keys_of(project.ralph("ticket", "query").json)
    templates, variables = {}, {}
    for call in project.calls():
        for name, given in re.findall(r"<<(\w+):(.*?)>>", call["prompt"]):
            templates[name] = sorted({*templates.get(name, ()), *given.split()})
        variables[f"{call['phase']}, {'with' if call['task'] else 'without'} a task"] = sorted(call["env"])
    return found | {"templates": templates, "agents' variables": variables} | _journal(project, runs=3)


def _probe(variable):
    parts = variable.split(".")
    tests = " and ".join(f"{'.'.join(parts[: end + 1])} is defined" for end in range(len(parts)))
    return f"{{% if {tests} %}} {variable}{{% endif %}}"


def backlog(project):
    """Runs a backlog whose rounds end in every way, and reads it back with every command that prints JSON."""
    found = {"before any run": _printed(project, "status --json")}
    project.prd(1, 2, 3, 4, 5, 6)
    project.agent(AGENT_OF_EVERY_OUTCOME)
    project.configure(checks=["test ! -e bad"], maxRetries=0, stallRounds=2, notify={"command": _NOTIFY})
    found |= _printed(project, "run --dry-run --json", "tasks --json", "doctor --json")
    process = project.start("run", "--json")
    project.wait_for_agent()
    found["during a run"] = _printed(project, "status --json")
    project.ralph("skip", "S5")
    found["ralph run --json"] = _result(project.finish(process))
    found["notify"] = keys_of(_notification(project))
    found |= _printed(project, "status --json", "analyze export") | _journal(project, runs=1)
    project.agent("blocked() if task == 'S1' else work()")
    return found | _printed(project, "resume --json")


def waiting(project):
    """Steers a run that waits for a usage limit, and then stops it."""
    project.fake_claude("provider_fails(429, 'rate_limit', 'Limit reached', resets_in=3600)")
    project.configure(notify={"command": _NOTIFY})
    process = project.start("loop", "Export", "--json")
    found = {"notify": keys_of(_notification(project))} | _printed(project, "status --json")
    project.ralph("note", "A note")
    project.ralph("stop")
    return found | {"ralph loop --json": _result(project.finish(process))} | _journal(project, runs=1)


def background(project):
    project.agent("complete()")
    starts = ("job shell true --json", "job send main true --json", "job agent Export --json")
    found = _printed(project, *starts, "loop Export --background --json")
    wait_until(lambda: all(job["ended"] for job in project.ralph("job", "list", "--json").json))
    for command in found.values():
        command["keys"] |= {"ended": [], "detail": [], "progress": []}  # Null or not, by how far the job has come.
    return found | _printed(project, "job list --json", "job terminals --json")


def demo(project):
    return _printed(project, "demo --json")


_NOTIFY = "cat > $TMPDIR/part && mv $TMPDIR/part $TMPDIR/notified"


def _notification(project):
    file = project.base / "tmp/notified"
    wait_until(file.exists)
    return json.loads(file.read_text())


def _printed(project, *lines):
    return {f"ralph {line}": _result(project.ralph(*line.split())) for line in lines}


def _result(ran):
    assert ran.out, ran.err
    return {"exit code": ran.code, "keys": keys_of(ran.json)}


def _journal(project, runs):
    """Gives the keys of `ralph log --json` for the latest runs, and the outcome names that their rounds stored."""
    names = sorted(folder.name for folder in (project.base / "state/runs").iterdir())
    assert len(names) == runs
    logs = [project.ralph("log", name, "--json").json for name in names]
    by_type = {}
    for event in (event for log in logs for event in log["events"]):
        by_type.setdefault(event["type"], set()).update(event)
    ended = {event["outcome"] for log in logs for event in log["events"] if event["type"] == "round_ended"}
    return {
        "ralph log --json": keys_of(*(log | {"events": []} for log in logs)),
        "events in the log": {tag: sorted(keys) for tag, keys in sorted(by_type.items())},
        "outcomes of rounds": sorted(ended),
    }


PARTS = {
    part.__name__: part
    for part in (
        *(commands, config, python, event_types, outcome_classes, exit_codes, routes, mcp_tools),
        *(phases, backlog, waiting, background, demo),
    )
}
