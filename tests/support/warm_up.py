"""Does once, in the process that runs are forked from, what each run would spend half of its time on."""

import contextlib
import gc
from pathlib import Path

import msgspec
from jinja2.sandbox import SandboxedEnvironment

from ralph import config
from ralph.prompts import Prompts
from ralph.util.patterns import _LazyPattern

_compile, _compiled = SandboxedEnvironment.compile, {}


def _compile_once(environment, source, name=None, *arguments, **options):
    if name is None:  # Only prompts have one.
        return _compile(environment, source, name, *arguments, **options)
    if (source, name) not in _compiled:
        _compiled[source, name] = _compile(environment, source, name, *arguments, **options)
    return _compiled[source, name]


SandboxedEnvironment.compile = _compile_once
_templates = Prompts(Path(__file__).parent)._templates
for _name in _templates.list_templates():
    _templates.get_template(_name)
config._shape()

for _found in gc.get_objects():
    if isinstance(_found, _LazyPattern):
        _found.match("")
    elif type(_found) is type(msgspec.Struct):
        with contextlib.suppress(TypeError, NameError):  # Not every struct can be stored.
            msgspec.json.Decoder(_found)
gc.freeze()
