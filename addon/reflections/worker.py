"""Capture probes in a Blender subprocess, which keeps the GUI responsive."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import bpy
import numpy as np

from ..blender.cleanup import CleanupStack
from ..blender.process import BlenderProcess
from ..cube.cubemap import Cubemap
from ..errors import CubelightError
from ..jobs import run
from ..render.device_selection import DeviceRequest
from ..render.devices import get_device_request, use_device
from ..scene.file_io import open_scene
from ..scene.python_drivers import freeze_drivers, read_driver_values
from .bounces import ProbeGroupRenderer

_SCENE_FILE, _RESULT_FILE, _LOG_FILE = "scene.blend", "result.npz", "log.txt"


class CaptureWorker:
    """Starts immediately, on a copy of `scene`. The caller must call `close`."""

    def __init__(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, probes: Sequence[bpy.types.Object]
    ) -> None:
        self._names = [probe.name for probe in probes]
        request = {
            "scene": scene.name,
            "view_layer": view_layer.name,
            "probes": self._names,
            "driver_values": read_driver_values(),
            "device": asdict(get_device_request()),
        }
        self._process = BlenderProcess("addon.reflections.worker", log_name=_LOG_FILE)
        try:
            path = self._process.directory / _SCENE_FILE
            bpy.data.libraries.write(str(path), {scene}, path_remap="ABSOLUTE")
        except OSError as error:
            self.close()
            raise CubelightError(f"Cannot start a live capture: {error}") from error
        self._process.send(json.dumps(request))

    def close(self) -> None:
        self._process.stop(timeout=0)  # It writes only to its temporary directory.

    def is_done(self) -> bool:
        return self._process.poll() is not None

    def read_results(self) -> Iterator[tuple[str, Cubemap, float]]:
        """Yield each probe's name, cubemap and capture time in seconds."""
        directory = self._process.directory
        if self._process.poll():
            lines = (directory / _LOG_FILE).read_text(encoding="utf-8", errors="replace").splitlines()
            causes = [line.partition("Error: ")[2] for line in lines if "Error: " in line]
            cause = causes[0] if causes else self._process.format_crash_message()
            raise CubelightError(f"The live capture failed: {cause}")
        with np.load(directory / _RESULT_FILE) as arrays:
            for index, name in enumerate(self._names):
                yield name, Cubemap(arrays[f"arr_{index}"]), float(arrays["seconds"][index])


def run_worker_loop(directory: Path, requests: Iterator[str]) -> None:
    """Entry point of the child process: capture the probes of one request."""
    if hasattr(os, "nice"):
        os.nice(10)  # The GUI process has priority.
    request = json.loads(next(requests))
    open_scene(directory / _SCENE_FILE)
    freeze_drivers(request["driver_values"])
    scene = bpy.data.scenes[request["scene"]]
    probes = [scene.objects[name] for name in request["probes"]]
    with use_device(DeviceRequest(**request["device"])), CleanupStack() as cleanup:
        renderer = ProbeGroupRenderer(cleanup, scene, scene.view_layers[request["view_layer"]], probes)
        captures = run(renderer.capture_frame(scene.frame_current))
    seconds = [capture.seconds for capture in captures]
    np.savez(directory / _RESULT_FILE, *(capture.cube.faces for capture in captures), seconds=seconds)
