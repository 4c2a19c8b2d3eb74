import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph.trackers.remote_url import locate, site_url

names = st.sampled_from(["acme", "Shop", "22", "a.b", "a-b_c", ".github", "git", "x.github.io"])
hosts = st.sampled_from(["git.example", "Git.Example", "10.0.0.1", "[::1]", "work"])
logins = st.sampled_from(["", "git@", "me:p%40ss@", "me@example.com@"])
ports = st.sampled_from(["", ":2222", ":3000"])
folders = st.lists(names, max_size=2).map(lambda found: "".join(f"/{name}" for name in found))
endings = st.sampled_from(["", "/", ".git", ".git/"])


@given(st.sampled_from(["http", "https"]), logins, hosts, ports, folders, names, names, endings)
def test_a_web_remote_keeps_its_port_and_folders(scheme, login, host, port, folder, owner, name, ending):
    found = locate(f"{scheme}://{login}{host}{port}{folder}/{owner}/{name}{ending}")
    assert found == (f"{scheme}://{host.lower()}{port}{folder}", f"{owner}/{name}")


@given(st.sampled_from(["", "git@"]), hosts, ports, folders, names, names, endings)
def test_an_ssh_remote_gives_only_its_host(login, host, port, folder, owner, name, ending):
    path = f"{folder}/{owner}/{name}{ending}"
    for remote in (f"ssh://{login}{host}{port}{path}", f"{login}{host}:{path}", f"{login}{host}:{path[1:]}"):
        assert locate(remote) == (f"https://{host.lower()}", f"{owner}/{name}")


@given(st.lists(st.sampled_from(["https://", "ssh://", "u:hunter2@", "a", "1", *"/:@[]#?%. \n℀"])).map("".join))
def test_any_text_gives_a_site_without_a_login_or_nothing(text):
    if found := locate(text):
        assert "@" not in found.url.split("/")[2] and site_url(found.url) == found.url


@pytest.mark.parametrize(
    "remote",
    [
        "",
        "/srv/acme/shop.git",
        "../a:b/c",
        "file:///acme/shop",
        "https://host/shop",
        "https://host:x/a/b",
        "ext::a b/c/d",
    ],
)
def test_what_names_no_repository_on_a_site(remote):
    assert locate(remote) is None
