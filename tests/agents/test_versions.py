"""Programs that are too old for the arguments that Ralph gives them."""

import json

import pytest


def install_from_npm(project, version):
    package = project.outside / "node_modules/opencode-ai"
    (package / "bin").mkdir(parents=True)
    (package / "package.json").write_text(json.dumps({"name": "opencode-ai", "version": version}))
    project.program("opencode", "false", package / "bin")
    (project.bin / "opencode").symlink_to(package / "bin/opencode")


@pytest.mark.parametrize("settings", [{"agent": "opencode"}, {"agentCmd": "true", "fallbackAgents": ["opencode"]}])
def test_an_old_npm_package_is_refused_before_any_call(project, settings):
    project.prd(1)
    install_from_npm(project, "1.9.30")
    project.configure(**settings)
    ran = project.ralph("run")
    assert (ran.code, "opencode 1.9.30 is too old: Ralph needs 1.17." in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("version", "settings"), [("1.100.0", {}), ("0.0.0-dev", {}), ("nightly", {}), ("1.9.30", {"permissions": []})]
)
def test_a_version_that_may_work_is_not_refused(project, version, settings):
    project.prd(1)
    install_from_npm(project, version)
    project.configure(agents={"opencode": settings})
    assert project.ralph("run", "--dry-run").code == 0


def test_any_other_install_is_asked_for_its_version_once_it_has_failed(project):
    project.prd(1)
    project.program(
        "codex", 'test "$1" = --version && echo codex-cli 0.98.0 && exit; echo unexpected argument >&2; exit 2'
    )
    result = project.ralph("run", "--json").json
    assert (result["agentCalls"], "codex 0.98.0 is too old: Ralph needs 0.99.0" in result["message"]) == (2, True)
