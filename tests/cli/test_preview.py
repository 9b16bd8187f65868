"""`cubelight preview`, and the conditions under which the demo runs it."""

import os
import shlex
import signal
import sys
import webbrowser
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import bpy
import pytest

from cubelight.addon.cli.commands import preview
from cubelight.addon.cli.console import Console
from cubelight.addon.level.engines.threejs.preview import get_preview_url

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Uses X11 variables and pseudoterminals")


@pytest.mark.parametrize(("signal_number", "expected_status"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_preview_serves_page_until_signal(cli, monkeypatch, tmp_path, signal_number, expected_status):
    def fetch_and_raise_signal(url):
        parts = urlsplit(url)
        with closing(HTTPConnection(parts.netloc, timeout=30)) as connection:
            connection.request("GET", parts.path)
            pages[url] = connection.getresponse().read()
        signal.raise_signal(signal_number)

    pages = {}
    (tmp_path / "index.html").write_text("page")
    (tmp_path / "level.json").write_text("{}")
    monkeypatch.setattr(preview, "has_graphical_browser", lambda: True)
    monkeypatch.setattr(webbrowser, "open", fetch_and_raise_signal)
    status, out, _ = cli("preview", tmp_path)
    ((url, page),) = pages.items()
    assert (status, page) == (expected_status, b"page")
    assert url.startswith("http://127.0.0.1:")
    assert url in out
    assert get_preview_url() is None


def test_preview_refuses_directory_without_export(cli, tmp_path):
    status, _, err = cli("preview", tmp_path)
    assert status == 2
    assert f"{tmp_path} has no such export" in err


@linux_only
@pytest.mark.parametrize(
    ("display", "browser", "expected"),
    [(":1", "firefox", True), ("", "firefox", False), (":1", "lynx", False)],
)
def test_graphical_browser_requires_display_and_excludes_text_browsers(
    monkeypatch, display, browser, expected
):
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setattr(webbrowser, "get", lambda: webbrowser.GenericBrowser(browser))
    assert preview.has_graphical_browser() == expected


@linux_only
@pytest.mark.parametrize("cause", [None, "ci", "stdin", "stdout", "background"])
def test_console_is_interactive_only_in_foreground_of_terminal(monkeypatch, tmp_path, cause):
    monkeypatch.setenv("CI", "true" if cause == "ci" else "")
    monkeypatch.setattr(os, "isatty", lambda _: cause != "stdin")
    monkeypatch.setattr(os, "tcgetpgrp", lambda _: os.getpgrp() + (cause == "background"))
    controller, device = os.openpty()
    with os.fdopen(controller, "w"), os.fdopen(device, "w") as terminal, (tmp_path / "log").open("w") as log:
        assert Console(log if cause == "stdout" else terminal, terminal).is_interactive() == (cause is None)


@linux_only
def test_preview_command_quotes_directory_and_names_program_outside_path(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/my env/bin/cubelight"])
    program = [bpy.app.binary_path, "--command", "cubelight"] if bpy.app.binary_path else sys.argv
    command = preview.format_preview_command(Path("/Ann's $level"))
    assert shlex.split(command) == [*program, "preview", "/Ann's $level"]
