"""The child process of a background bake: it bakes a copy of the file, and leaves the result in files."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..blender.accessors import get_bake_properties
from ..core.arrays import Pixels
from ..errors import CubelightError
from ..jobs import Job, Result, Step, run
from ..light_volume.grid import GridLayout, ProbeGrid
from ..light_volume.storage import load_probe_grids
from ..render.device_selection import DeviceRequest
from ..render.devices import run_on_device
from ..scene.file_io import open_scene
from ..scene.python_drivers import DriverValue, freeze_drivers
from ..uv.transfer import UvSnapshot
from .bake import bake
from .metadata import load_metadata, unpack_atlases
from .output import Destination
from .sources import read_tags
from .volume_bake import bake_light_volumes

#: In the process's directory. `STEPS_FILE` has a JSON line for each step.
#: Blender reports `Saved "<name>"`, which must not read as a save of the user's file.
SCENE_FILE = "temporary copy for the bake.blend"
STEPS_FILE, RESULT_FILE, OUTPUT_DIRECTORY = "steps.jsonl", "result.json", "output"
_PROBES_FILE = "probes.npz"
#: The fields that `ProbeGrid` adds to its layout.
_PROBE_ARRAYS = [field.name for field in fields(ProbeGrid)[len(fields(GridLayout)) :]]


@dataclass(frozen=True)
class BakeRequest:
    scene: str
    view_layer: str
    #: The full names of the objects of a partial bake.
    objects: list[str] | None
    volumes_only: bool
    #: The stem of the output files, or None to write none.
    stem: str | None
    #: The files with the pixels of unsaved images, by image name.
    images: dict[str, str]
    driver_values: dict[str, DriverValue]
    device: dict[str, Any]

    def format_json(self) -> str:
        return json.dumps(asdict(self))


def run_worker_loop(directory: Path, requests: Iterator[str]) -> None:
    """Entry point of the child process: run one request."""
    request = BakeRequest(**json.loads(next(requests)))
    with (directory / STEPS_FILE).open("a", encoding="utf-8") as steps:

        def report_step(step: Step) -> None:
            print(json.dumps([step.label, step.done]), file=steps, flush=True)

        try:
            report_step(Step("Loading the scene", 0.0))
            open_scene(directory / SCENE_FILE)
            freeze_drivers(request.driver_values)
            scene = bpy.data.scenes[request.scene, None]
            with bpy.context.temp_override(scene=scene, view_layer=scene.view_layers[request.view_layer]):
                document = run(_bake_copy(scene, request, directory), report_step)
        except CubelightError as error:
            document = {"error": str(error)}
    (directory / RESULT_FILE).write_text(json.dumps(document), encoding="utf-8")


def read_probe_grids(directory: Path, layouts: list[dict[str, Any]]) -> list[ProbeGrid]:
    with np.load(directory / _PROBES_FILE) as arrays:
        return [
            ProbeGrid(
                layout["name"],
                np.array(layout["min"]),
                np.array(layout["max"]),
                tuple(layout["counts"]),
                *(arrays.get(f"{name}_{index}") for name in _PROBE_ARRAYS),
            )
            for index, layout in enumerate(layouts)
        ]


def _write_probe_arrays(directory: Path, grids: list[ProbeGrid]) -> None:
    arrays = {
        f"{name}_{index}": values
        for index, grid in enumerate(grids)
        for name in _PROBE_ARRAYS
        if (values := getattr(grid, name)) is not None
    }
    np.savez(directory / _PROBES_FILE, **arrays)


def _bake_copy(scene: bpy.types.Scene, request: BakeRequest, directory: Path) -> Job[dict[str, object]]:
    view_layer = scene.view_layers[request.view_layer]
    for name, filename in request.images.items():
        _restore_pixels(bpy.data.images[name, None], np.load(directory / filename))
    get_bake_properties(scene).view = "lit"
    destination = Destination(directory / OUTPUT_DIRECTORY, request.stem) if request.stem else None
    snapshot = UvSnapshot()
    job: Job[Result]
    if request.volumes_only:
        job = bake_light_volumes(scene, view_layer, destination, writes_files=bool(destination))
    else:
        names = None if request.objects is None else set(request.objects)
        objects = None if names is None else [obj for obj in bpy.data.objects if obj.name_full in names]
        job = bake(
            scene, view_layer, destination=destination, objects=objects, writes_files=bool(destination)
        )
    result = yield from run_on_device(job, DeviceRequest(**request.device))

    metadata, grids = load_metadata(scene), load_probe_grids(scene)
    assert metadata
    if metadata.sizes:
        unpack_atlases(scene, directory, metadata)
    snapshot.write_changes(directory)
    _write_probe_arrays(directory, grids)
    return {
        "summary": result.summary,
        "warnings": result.warnings,
        "device": result.device,
        "metadata": metadata.to_json(),
        "probe_layouts": [grid.to_json() for grid in grids],
        "tags": {obj.name_full: tag for obj, tag in read_tags(metadata).items()},
    }


def _restore_pixels(image: bpy.types.Image, pixels: Pixels) -> None:
    if image.size[:] != pixels.shape[1::-1]:
        image.scale(*pixels.shape[1::-1])
    image.pixels.foreach_set(pixels.ravel())
