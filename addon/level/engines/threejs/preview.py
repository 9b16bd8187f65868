"""Preview in Browser: an HTTP server on the loopback interface, for the files of one export."""

import json
import re
import secrets
import shutil
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import ClassVar
from urllib.parse import unquote, urlsplit

from ....errors import CubelightError
from ...json_mapping import read_json
from ...settings import DESCRIPTION_FILE
from . import LOADER_DIRECTORY, PAGE_FILE

#: Not from `mimetypes`: the Windows registry may call JavaScript text/plain, which no browser imports.
_CONTENT_TYPES = {".html": "text/html; charset=utf-8", ".js": "text/javascript", ".json": "application/json"}
_IMPORT_MAP = re.compile(r'<script type="importmap">(.*?)</script>', re.DOTALL)


def get_preview_error(directory: Path | None) -> str | None:
    """Return why `directory` cannot be previewed, or None if it can."""
    if directory and all((directory / name).is_file() for name in (PAGE_FILE, DESCRIPTION_FILE)):
        return None
    return "Export the level for three.js first" + (f": {directory} has no such export" if directory else "")


def start_preview(directory: Path) -> str:
    """Serve the export in `directory` instead of any other, and return the URL of its page."""
    if error := get_preview_error(directory):
        raise CubelightError(error)
    server = _PreviewServer.current
    if not server or server.directory != directory.resolve():
        stop_preview()
        try:
            server = _PreviewServer.current = _PreviewServer(directory.resolve())
        except OSError as cause:
            raise CubelightError(f"Cannot listen on 127.0.0.1: {cause}") from cause
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    return server.url


def open_preview(directory: Path) -> str:
    """Call `start_preview`, and open its URL in the default browser."""
    webbrowser.open(url := start_preview(directory))
    return url


def get_preview_url() -> str | None:
    return _PreviewServer.current.url if _PreviewServer.current else None


def stop_preview() -> None:
    if server := _PreviewServer.current:
        _PreviewServer.current = None
        server.shutdown()
        server.server_close()


class _PreviewServer(ThreadingTCPServer):
    current: ClassVar["_PreviewServer | None"] = None
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, directory: Path) -> None:
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.directory = directory
        #: Other local users, and other pages in the browser, can reach the port but not guess this.
        self.prefix = f"/{secrets.token_urlsafe(16)}/"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.prefix}{PAGE_FILE}"

    def find_file(self, url_path: str) -> Path | None:
        """Return the file at `url_path` if it belongs to the directory's latest export."""
        if not url_path.startswith(self.prefix):
            return None
        path = (self.directory / unquote(url_path.removeprefix(self.prefix))).resolve()
        if not path.is_relative_to(self.directory):
            return None
        if path.suffix == ".js":
            return path if any(map(path.is_relative_to, self._iterate_script_paths())) else None
        name = path.relative_to(self.directory).as_posix()
        is_exported = name in (PAGE_FILE, DESCRIPTION_FILE) or name in _iterate_file_names(
            read_json(self.directory / DESCRIPTION_FILE)
        )
        return path if is_exported else None

    def _iterate_script_paths(self) -> Iterator[Path]:
        """Yield the loader's directory, and those of a copy of three.js that the page refers to."""
        yield self.directory / LOADER_DIRECTORY
        for import_map in _IMPORT_MAP.findall((self.directory / PAGE_FILE).read_text(encoding="utf-8")):
            for url in json.loads(import_map)["imports"].values():
                if url.startswith("./"):
                    yield self.directory / unquote(url.rpartition("/")[0])


def _iterate_file_names(value: object) -> Iterator[object]:
    """Yield each member of a JSON value whose key ends in "file"."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from [member] if key.endswith("file") else _iterate_file_names(member)
    elif isinstance(value, list):
        for item in value:
            yield from _iterate_file_names(item)


class _RequestHandler(BaseHTTPRequestHandler):
    server: _PreviewServer
    timeout = 60

    def do_GET(self) -> None:
        stream = None
        with suppress(OSError, ValueError, KeyError, CubelightError):
            path = self.server.find_file(urlsplit(self.path).path)
            stream = path and path.open("rb")
        if not stream:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        with stream, suppress(ConnectionError):
            self.send_response(HTTPStatus.OK)
            self.send_header(
                "Content-Type", _CONTENT_TYPES.get(Path(stream.name).suffix, "application/octet-stream")
            )
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            shutil.copyfileobj(stream, self.wfile)

    def log_message(self, *_: object) -> None:
        pass
