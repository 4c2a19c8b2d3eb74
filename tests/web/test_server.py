"""The dashboard over plain HTTP: who gets in, and what they can reach."""

import html
import re

import psutil
import pytest

from ralph.web.server import ROUTES
from tests.support.project import wait_until
from tests.web.conftest import Dashboard

PLANNER = """
    if phase == "implement":
        work()
    else:
        print(f"# The {phase}\\n\\nREADY_FOR_NEXT_TASK")
"""


def every_route():
    for route in ROUTES:
        path = re.sub(r"\{.*?\}", "1", route.path)
        yield (min(route.methods), path) if hasattr(route, "methods") else ("GET", f"{path}/main.js")


def answers(dashboard, headers, query=""):
    statuses = set()
    for method, path in [*every_route(), ("GET", "/nothing")]:
        with dashboard.open(method, path + query, headers) as response:
            assert not response.headers["Set-Cookie"]
            statuses.add(response.status)
    return statuses


def test_it_listens_on_loopback_only(dashboard):
    sockets = psutil.Process(dashboard.process.pid).net_connections()
    assert [socket.laddr for socket in sockets if socket.status == "LISTEN"] == [("127.0.0.1", dashboard.port)]


def test_every_route_needs_the_token(dashboard):
    assert answers(dashboard, {}) == {401}
    assert answers(dashboard, {}, "?token=wrong%C3%A9") == {401}
    assert answers(dashboard, {"Cookie": f"ralph-{dashboard.port}="}) == {401}


def test_foreign_hosts_and_origins_are_refused_even_with_the_token(dashboard):
    hosts = ["example.com", f"127.0.0.1.example.com:{dashboard.port}", "localhost:1@example.com"]
    origins = ["https://example.com", "null", "http://127.0.0.1:1"]
    for header in [*({"Host": host} for host in hosts), *({"Origin": origin} for origin in origins)]:
        assert answers(dashboard, dashboard.cookie | header, f"?token={dashboard.token}") == {403}


def test_the_token_is_exchanged_for_a_cookie_under_a_strict_policy(dashboard):
    with dashboard.open("GET", f"/?token={dashboard.token}", {}) as response:
        cookie, *attributes = response.headers["Set-Cookie"].split("; ")
        policy = response.headers["Content-Security-Policy"]
        assert response.status == 200 and dashboard.token not in response.read().decode()
    assert {"Cookie": cookie} == dashboard.cookie and {"HttpOnly", "SameSite=Strict"} <= set(attributes)
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_each_start_has_its_own_token_opens_a_browser_and_names_a_taken_port(folder, dashboard):
    folder.program("browse", f'echo "$1" > {folder.outside}/new; mv {folder.outside}/new {folder.outside}/opened')
    folder.env["BROWSER"] = "browse"
    second = Dashboard(folder)
    wait_until((folder.outside / "opened").exists)
    assert (folder.outside / "opened").read_text().strip() == second.address
    assert second.token != dashboard.token and second.close().code == 0

    taken = folder.ralph("ui", "--port", dashboard.port, "--no-open")
    assert taken.code == 2 and f"Cannot listen on port {dashboard.port}" in taken.err


def test_ctrl_c_ends_it_while_a_page_is_listening(dashboard):
    with dashboard.open("GET", "/changes", dashboard.cookie) as stream:
        assert b"data: changed\n" in iter(stream.readline, b"")
        assert dashboard.close().code == 0


def test_no_route_reads_a_file_outside_the_records(project, dashboard):
    project.agent(PLANNER)
    run_id = project.ralph("do", "Paint", "--full", "--approve", "--json").json["runId"]
    [plan] = project.path.glob(".tickets/artifacts/*/plan.md")
    private = project.write("private.txt", "not for the page")
    plan.unlink()
    plan.symlink_to(private)

    for part in ("", "/rounds", "/rounds/0", "/rounds/2", "/report"):
        assert "not for the page" not in dashboard.get(f"/runs/{run_id}{part}")
    assert "<h1>The plan</h1>" in dashboard.get(f"/runs/{run_id}")
    for path in (
        "/static/../server.py",
        "/static/%2e%2e/server.py",
        f"/static/{private}",
        "/runs/..%2F..%2Fhistory.db",
    ):
        dashboard.get(path, 404)
    dashboard.get(f"/memory?project={project.outside}", 404)


def test_bad_requests_get_a_plain_answer(folder, dashboard):
    folder.agent("complete()")
    run = f"/runs/{folder.ralph('loop', 'Paint', '--json').json['runId']}"
    for path in ("/runs/gone", "/runs/%00", "/jobs/gone", f"{run}/rounds/{10**30}", "/?page=0", f"{run}?page=x"):
        assert "That is not here" in dashboard.get(path, 404)
    assert dashboard.post(f"{run}/orders", verb="dance")[0] == 400
    assert dashboard.post(f"{run}/orders", verb="pause")[1].endswith("is no longer running (complete).")
    assert dashboard.post(f"{run}/approve")[1].endswith("has no plan that awaits approval.")


def test_secrets_stay_masked_although_the_dashboard_knows_them(folder):
    folder.env["SHOP_TOKEN"] = "hunter2-hunter2"
    folder.agent("complete()")
    run_id = folder.ralph("loop", "Paint.\nLog in with hunter2-hunter2", "--json").json["runId"]
    dashboard = Dashboard(folder, "--no-open")
    for path in ("/", f"/runs/{run_id}", f"/runs/{run_id}/rounds/1", f"/runs/{run_id}/report"):
        assert "hunter2" not in (page := dashboard.get(path)) and "secret:SHOP_TOKEN" in page
    dashboard.close()


def test_a_round_shows_each_attempt_and_the_run_feeds_analysis_and_memory(project, dashboard):
    for path, empty_state in {"/": "Nothing has run", "/analysis": "No failures", "/memory": "Nothing is rem"}.items():
        assert empty_state in dashboard.get(path)
    project.write("colour", "grey\n")
    project.prd(1)
    project.fake_claude("""
        emit({"type": "assistant", "message": {"content": [{"type": "text", "text": f"Mixing paint {attempt}"}]}})
        write("colour", "red\\n" if attempt == 1 else "green\\n")
        complete(learnings=["Sheds are green"])
    """)
    run_id = project.ralph("run", "--check", "! grep red colour", "--json").json["runId"]

    first, second = html.unescape(dashboard.get(f"/runs/{run_id}/rounds/1")).split("<h2>Attempt ")[1:]
    for fact in ("criterion 1", "Mixing paint 1", "complete in call 1", "failed: checks", ">red</pre>", ">+red<"):
        assert fact in first
    assert "Previous attempt failed" in second and '<span class="added" data-line="1">+green' in second
    run_page = dashboard.get(f"/runs/{run_id}")
    assert "Round 1: $0.02" in run_page and "Round 1: 2,200" in run_page and "2 attempts" in run_page
    assert "1 of 2" in dashboard.get("/analysis") and "Sheds are green" in dashboard.get("/memory")


@pytest.mark.slow
def test_a_long_run_is_paged(folder, dashboard):
    folder.configure(agentCmd="""echo '{"status": "continue", "summary": "More", "nextSteps": ["more"]}'""")
    run_id = folder.ralph("loop", "Paint", "--max-rounds", 70, "--json").json["runId"]
    pages = [re.findall(r'id="round-(\d+)"', dashboard.get(f"/runs/{run_id}?page={page}")) for page in (3, 2, 1)]
    assert [len(page) for page in pages] == [0, 10, 60]
    assert [int(number) for page in pages for number in page] == list(range(1, 71))


def test_a_review_shows_its_commands_and_its_findings(project, dashboard):
    project.write("total.txt")
    project.commit()
    project.agent("emit({'findings': [{'title': 'Mend the total', 'command': 'echo total=$((6 * 7)); false'}]})")
    run = project.ralph("review", "--base", "HEAD~", "--json").json["runId"]
    assert "Mend the total" in dashboard.get(f"/runs/{run}")
    assert "total=42" in dashboard.get(f"/runs/{run}/rounds/1")
    assert "trunk since" in dashboard.get("/")
