"""Finding the files that a JavaScript test runner loads before the tests, whatever those are called."""

import posixpath
import re
from collections.abc import Iterable

from ralph.util.patterns import lazy_compile
from ralph.verify.command_text import TextOf

_JS_KINDS = ("js", "cjs", "mjs", "ts", "mts")
_RUNNER_SETTINGS = (
    "package.json",
    *(f"{tool}.config.{kind}" for tool in ("jest", "vite", "vitest") for kind in _JS_KINDS),
    *(f".mocharc.{kind}" for kind in ("js", "cjs", "json", "yml", "yaml")),
    "jest.config.json",
)
_LOADED_FOR_ITS_EFFECT = lazy_compile(r"""^(?:import +|require\()["'](\.[\w./-]+)["']\)?;?$""", re.M)
_PRODUCT_FOLDER = lazy_compile(r"(^|/)(src|lib|app)/")
_SETUP_SETTING = lazy_compile(
    r"""\b(?:setupFiles\w*|globalSetup|testEnvironment|require|file)["']?: *(\[[^\]]*\]|\S+)"""
    r"""| (?:-r|--require|--import|--file|--preload)[ =](\S+)"""
)
_JOINED_PATH = lazy_compile(r"""(?:require\(\S+\)\.|\w+\.)?(?:join|resolve)\(([^()]*)\)""")


def setup_files_of(commands: Iterable[str], text_of: TextOf) -> set[str]:
    """Those that its settings name, and that those load, without extensions."""
    settings = "\n".join([*commands, *map(text_of, _RUNNER_SETTINGS)]).replace("<rootDir>", ".")
    settings = _JOINED_PATH.sub(lambda call: "/".join(re.findall(r"""["']([^"']+)["']""", call[1])), settings)
    values = " ".join(found[1] or found[2] for found in _SETUP_SETTING.finditer(_without_exports(settings)))
    pending, found = [posixpath.normpath(name) for name in re.findall(r"[\w./-]+", values)], set[str]()
    while pending:
        if (name := without_js_extension(pending.pop())) not in found and not name.startswith(("..", "/")):
            found.add(name)
            text = "\n".join(text_of(f"{name}.{kind}") for kind in _JS_KINDS)
            loaded = (posixpath.normpath(f"{name}/../{other}") for other in _LOADED_FOR_ITS_EFFECT.findall(text))
            pending += [path for path in loaded if not _PRODUCT_FOLDER.search(path)]
    return found


def without_js_extension(path: str) -> str:
    return re.sub(r"\.[cm]?[jt]sx?$", "", path)


def _without_exports(settings: str) -> str:
    """A package.json also uses `require` to name its product, beside `import`, `types` or `default`."""
    return re.sub(r'\{[^{}]*"(import|types|default)":[^{}]*\}', "", settings)
