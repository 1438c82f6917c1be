import json
import re
import signal
import socket
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

from cruxd.state.records.errors import UserError
from cruxd.web import listing
from cruxd.web.server import serving
from cruxd.web.static_site import publish


def test_every_link_of_a_published_site_leads_to_one_of_its_files(db, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    out = tmp_path / "site"
    publish(db, out)
    reached = set()
    for page in out.rglob("*.html"):
        assert "api/events" not in page.read_text()
        for link in re.findall(r'(?:href|src|action|data-all)="([^"#?]+)', page.read_text()):
            if not link.startswith(("https://news.example/", "https://arxiv.org/abs/")):
                reached.add((page.parent / link).resolve())
    assert all(file.is_file() and file.is_relative_to(out) for file in reached)
    assert set(out.rglob("*.html")) <= reached
    assert out / "cruxes-3.html" in reached


async def test_published_json_is_what_is_served(site, db, tmp_path):
    publish(db, tmp_path / "site")
    for path in ("scoreboard", "windows", "windows/1", "cruxes", "models", "models/1"):
        published = json.loads((tmp_path / f"site/api/{path}.json").read_text())
        assert published == await (await site.get(f"/api/{path}")).json()


def test_publishing_again_removes_only_its_own_leftovers(db, tmp_path, monkeypatch):
    out = tmp_path / "site"
    out.mkdir()
    (out / "CNAME").write_text("example.org")
    with monkeypatch.context() as patched:
        patched.setattr(listing, "PAGE_SIZE", 3)
        publish(db, out)
    (out / "windows/notes.html").write_text("mine")
    publish(db, out)
    assert not (out / "cruxes-2.html").exists()
    assert (out / "CNAME").exists() and (out / "windows/notes.html").exists()


def test_a_site_that_has_grown_overwrites_no_file_of_the_operators(db, tmp_path, monkeypatch):
    out = tmp_path / "site"
    publish(db, out)
    (out / "cruxes-2.html").write_text("mine")
    before = {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    with pytest.raises(UserError, match=r"cruxes-2\.html is in the way"):
        publish(db, out)
    assert {file: file.read_bytes() for file in out.rglob("*") if file.is_file()} == before


def test_someone_elses_site_is_not_overwritten(db, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UserError, match=r"index\.html is in the way"):
        publish(db, tmp_path)
    with pytest.raises(UserError, match="cannot write to"):
        publish(db, tmp_path / "index.html" / "site")
    assert (tmp_path / "index.html").read_text() == "mine"


async def test_an_address_that_cannot_be_used_is_the_users_mistake(recorded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        in_use = f"127.0.0.1:{taken.getsockname()[1]}"
        for listen, said in {"8780": "HOST:PORT", "": "HOST:PORT", in_use: "in use"}.items():
            with pytest.raises(UserError, match=said):
                async with serving(recorded, listen):
                    pass


@pytest.mark.parametrize("command", ["serve", "demo"])
def test_the_commands_serve_until_they_are_stopped(command, recorded):
    options = {"serve": ["--db", recorded], "demo": ["--serve", "--days", "3"]}[command]
    line = [sys.executable, "-m", "cruxd.daemon", command, *options, "--listen", "127.0.0.1:0"]
    fetch = build_opener(ProxyHandler({})).open
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(
                found[0] for said in process.stdout if (found := re.search(r"http\S+", said))
            )
            with fetch(f"{url}api/events", timeout=60) as stream:  # which must not delay the stop
                for event in stream:
                    if event.startswith(b"data:"):
                        board = json.load(fetch(f"{url}api/scoreboard", timeout=60))
                        if board["as_of"]:
                            break
                process.send_signal(signal.SIGINT)
                assert process.wait(60) == 0
        finally:
            process.kill()
    assert board["mode"] == {"serve": "replay", "demo": "demo"}[command]
