"""Run pages and three.js in headless Chromium, served from a directory on the loopback interface only.

Tests skip without Chromium on PATH or, for three.js, without `npm install --no-save three`.
"""

import base64
import io
import json
import os
import queue
import shutil
import subprocess
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from .checkout import ROOT

_FLAGS = (
    *("--headless", "--disable-gpu", "--enable-unsafe-swiftshader", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
)
_PAGE = """<!doctype html><body>
<script type="importmap">
{"imports": {"three": "/three/build/three.module.js", "three/addons/": "/three/examples/jsm/"}}
</script>
<script type="module">
const answer = (value) => fetch("/", {method: "POST", body: JSON.stringify(value)});
import("/main.js").then((module) => module.default()).then(
  (value) => answer({value}), (error) => answer({error: String(error.stack ?? error.message ?? error)}));
</script>"""
_THREE = """
const THREE = await import("three");
const {GLTFLoader} = await import("three/addons/loaders/GLTFLoader.js");
const renderer = new THREE.WebGLRenderer();
function picture(scene, camera, width, height) {
  const target = new THREE.WebGLRenderTarget(width, height, {type: THREE.FloatType});
  const pixels = new Float32Array(4 * width * height);
  renderer.setRenderTarget(target);
  renderer.render(scene, camera);
  renderer.readRenderTargetPixels(target, 0, 0, width, height, pixels);
  return {width, height, pixels: Array.from(pixels)};
}
"""
LOCAL_THREE_URL = "/three"
#: JavaScript that opens an exported page in a frame, and reads its canvas for `decode_canvas`.
PAGE_FUNCTIONS = """
async function openPage(src, width, height) {
  const frame = Object.assign(document.createElement("iframe"), {src, width, height, frameBorder: 0});
  document.body.append(frame);
  while (!["ready", "error"].includes(frame.contentDocument.body?.dataset.state)) {
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  return frame.contentDocument;
}
function readCanvas(page) {
  if (page.body.dataset.state === "error") throw new Error(page.body.innerText);
  return page.querySelector("canvas").toDataURL();
}
"""


def render_in_three(directory, script):
    """`script` returns `picture(scene, camera, width, height)`, or a list of them.

    It can use THREE, GLTFLoader, renderer and await, and load the files of `directory` by name. Each image
    is returned as linear (height, width, 4), top row first.
    """
    require_three()
    result = run_script(directory, _THREE + script)
    return (
        [decode_pixels(**image) for image in result] if isinstance(result, list) else decode_pixels(**result)
    )


def render_level_page(directory, size):
    """Return what `index.html?ui=0` shows in a window of `size`, as (height, width, 3) bytes, top row first.

    Export the level with `three_url=LOCAL_THREE_URL`.
    """
    require_three()
    script = f"return readCanvas(await openPage('index.html?ui=0', {size[0]}, {size[1]}));"
    return decode_canvas(run_script(directory, PAGE_FUNCTIONS + script, timeout=900))


def decode_canvas(data_url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))).convert("RGB"))


def require_three():
    if not _find_three_directory():
        pytest.skip("needs three.js: npm install --no-save three")


def run_script(directory, script, timeout=180):
    """Run `script` as the body of an async function in an empty page, and return its result through JSON."""
    command = _get_chromium_command()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=str(directory)))
    server.answers = queue.Queue()
    server.texts = {"/": _PAGE, "/main.js": f"export default async function () {{\n{script}\n}}"}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command += [f"--user-data-dir={profile}", f"http://127.0.0.1:{server.server_port}/"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as browser:
            try:
                response = server.answers.get(timeout=timeout)
            finally:
                browser.terminate()
                server.shutdown()
    assert "error" not in response, response["error"]
    return response.get("value")


def save_screenshot(page, image_path, size=(1200, 900)):
    """Save a PNG of the HTML file `page` to `image_path`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = [
            f"--user-data-dir={profile}",
            f"--window-size={size[0]},{size[1]}",
            f"--screenshot={image_path}",
        ]
        command = [*_get_chromium_command(), *options, Path(page).absolute().as_uri()]
        subprocess.run(command, check=True, capture_output=True, timeout=180)


def _get_chromium_command():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("needs Chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return [program, *_FLAGS, *(["--no-sandbox"] if is_root else [])]


def _find_three_directory():
    """Return the directory of the three package by Node's module resolution, or None."""
    search_paths = [directory / "node_modules" for directory in (ROOT, *ROOT.parents)]
    search_paths += map(Path, filter(None, os.environ.get("NODE_PATH", "").split(os.pathsep)))
    return next((path / "three" for path in search_paths if (path / "three").is_dir()), None)


def decode_pixels(width, height, pixels):
    return np.array(pixels, np.float32).reshape(height, width, 4)[::-1]


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path in self.server.texts:
            self.send_response(200)
            self.send_header("Content-Type", "text/html" if self.path == "/" else "text/javascript")
            self.end_headers()
            self.wfile.write(self.server.texts[self.path].encode())
            return
        if self.path.startswith("/three/"):
            self.directory, self.path = str(_find_three_directory()), self.path.removeprefix("/three")
        super().do_GET()

    def do_POST(self):
        self.server.answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass
