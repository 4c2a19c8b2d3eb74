"""The real programs in a sandbox with a closed network."""

import json
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from tests.real.bench import prd
from tests.real.script import Shell, complete, steps
from tests.support.needs import need

pytestmark = pytest.mark.real

_HOSTS = {"claude": "api.anthropic.com", "codex": "api.openai.com"}


def _complete_a_story(bench, agent, network):
    need(shutil.which("bwrap"), "bubblewrap")
    greet = "echo hello > greeting.txt; git ls-remote https://refused.example.com/code"
    config = {"sandbox": {"network": network}}
    bench.commit({"prd.json": prd("Greet the world"), ".ralph/config.json": config, "greet.sh": greet})
    bench.model.script = steps(Shell("sh greet.sh"), complete())

    run = bench.ralph("run", "--agent", agent, "--check", "true", "--json")

    assert (run.returncode, bench.git("show", "HEAD:greeting.txt")) == (0, "hello")
    return [item["text"] for item in json.loads(run.stdout)["attention"] if "refused.example.com" in item["text"]]


def _serve_as(bench, host):
    """Has the scripted model play the user's own proxy, and behind that the host, with a certificate of its own."""
    need(shutil.which("openssl"), "openssl")
    home = Path(bench.env["HOME"])
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    signed = f"-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:{host} -addext basicConstraints=CA:FALSE"
    for name, more in (("ca", ""), ("host", signed)):
        command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        subprocess.run(command.split(), cwd=home, check=True, capture_output=True)
    bench.model.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    bench.model.tls.load_cert_chain(home / "host.pem", home / "host.key")
    url, codex_config = bench.model.url, home / ".codex/config.toml"
    codex_config.write_text(codex_config.read_text().replace(url, f"https://{host}"))
    bench.env = {name: value.replace(url, f"https://{host}") for name, value in bench.env.items() if value != url}
    bench.env |= {"HTTPS_PROXY": url} | dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), str(home / "ca.pem"))


@pytest.mark.parametrize("agent", _HOSTS)
def test_a_story_is_completed_over_https_with_the_agents_own_provider(bench, agent):
    _serve_as(bench, _HOSTS[agent])
    assert len(_complete_a_story(bench, agent, [])) == 1


@pytest.mark.parametrize("agent", _HOSTS)
def test_a_story_is_completed_with_a_model_on_this_machine(bench, agent):
    network = [bench.model.url.removeprefix("http://")] if agent == "codex" else []  # No variable names its model.
    assert len(_complete_a_story(bench, agent, network)) == 1
