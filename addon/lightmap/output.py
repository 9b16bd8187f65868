"""Output files of a bake: atlases, a JSON index and a model. Only unmodified outputs are ever deleted."""

import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import bpy
import numpy as np

from ..blender.accessors import get_bake_properties
from ..blender.images import read_raw_pixels, write_data_png, write_image
from ..core.files import check_inputs_are_kept, check_writable, sanitize_filename, stage_directory
from ..core.formatting import format_count, format_name_list
from ..core.hashing import hash_file
from ..core.serialization import write_json
from ..core.transaction import FileTransaction
from ..jobs import Job, Result, Step
from ..light_volume.files import write_grid_file
from ..light_volume.grid import ProbeGrid
from ..scene.dependencies import collect_dependencies
from .metadata import AtlasTransform, BakeMetadata, get_tile_path, load_metadata
from .model import export_model
from .settings import OutputSettings

#: The schema version of the JSON index.
INDEX_SCHEMA = 2
_INDEX_SUFFIX = "_lightmap.json"
_ATLAS_SUFFIXES = r"_\d+(_direction)?\.(exr|hdr|png)"
_PROBE_SUFFIXES = r"_probes_\d+\.bin"
_ENCODINGS = {"exr": "linear", "hdr": "linear", "png": "srgb"}
#: Radiance files have no alpha and no sign.
_DIRECTION_FORMATS = {"exr": "exr", "hdr": "png", "png": "png"}
_MAX_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Destination:
    directory: Path
    #: Files are named <stem>_lightmap….
    stem: str
    #: The transaction that commits the files. Default: they are committed once all are written.
    transaction: FileTransaction | None = None
    #: The files that must not be replaced. Default: those that the open file reads.
    protected_paths: Collection[Path] | None = None
    #: The .blend that will store the metadata. Default: the open one.
    blend_path: Path | None = None

    def get_filename(self, suffix: str) -> str:
        return f"{self.stem}_lightmap{suffix}"

    def check_outputs(self, settings: OutputSettings, metadata: BakeMetadata | None) -> None:
        """Raise CubelightError if a file could not be written, or would replace an input.

        A file whose checksum matches `metadata` is an output, even if the scene uses it as a texture.
        """
        check_writable(self.directory / self.get_filename("_999_direction.exr"))
        files = self.find_files(
            rf"_\d+\.{settings.format}|_\d+_direction\.(exr|png)|{_PROBE_SUFFIXES}|\.json|\.{settings.export}"
        )
        if foreign_files := set(files) - set(_find_unchanged_files(files, metadata)):
            check_inputs_are_kept(self.get_protected_paths(), foreign_files)

    def find_files(self, suffix_pattern: str) -> list[Path]:
        """Return the existing files named `get_filename(suffix)`, for suffixes that match the pattern."""
        pattern = re.compile(f"{re.escape(self.get_filename(''))}({suffix_pattern})", re.IGNORECASE)
        return sorted(file for file in self.directory.glob("*") if pattern.fullmatch(file.name))

    def find_atlases(self) -> list[Path]:
        return self.find_files(_ATLAS_SUFFIXES)

    def get_protected_paths(self) -> Collection[Path]:
        if self.protected_paths is None:
            return _collect_open_file_dependencies()
        return self.protected_paths


def get_destination(scene: bpy.types.Scene) -> Destination | None:
    """Return the destination in the scene's settings, or None if it is relative to an unsaved .blend."""
    directory = get_bake_properties(scene).folder or "//"
    if not (bpy.data.filepath or (Path(directory).is_absolute() and not directory.startswith("//"))):
        return None
    blend_path = Path(bpy.data.filepath or "untitled")
    stem = _get_recorded_stem(scene)
    # A copy of a scene has the same metadata as its original.
    if not stem or any(
        _get_recorded_stem(other_scene) == stem for other_scene in bpy.data.scenes if other_scene != scene
    ):
        stem = sanitize_filename(
            blend_path.stem if len(bpy.data.scenes) == 1 else f"{blend_path.stem}_{scene.name}"
        )
    return Destination(blend_path.parent / bpy.path.abspath(directory), stem)


def _get_recorded_stem(scene: bpy.types.Scene) -> str | None:
    """Return the stem that this .blend last wrote for `scene`. Adding or renaming scenes keeps it."""
    metadata, blend_path = load_metadata(scene), Path(bpy.data.filepath)
    if not (metadata and metadata.blend_path and Path(metadata.blend_path).name == blend_path.name):
        return None
    names = (Path(stored_path.removeprefix("//")).name for stored_path in metadata.files)
    stem = next((name.removesuffix(_INDEX_SUFFIX) for name in names if name.endswith(_INDEX_SUFFIX)), "")
    return stem if stem.startswith(sanitize_filename(blend_path.stem)) else None


def write_files(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    metadata: BakeMetadata,
    tile_directory: Path,
    destination: Destination,
    settings: OutputSettings,
    probe_grids: Sequence[ProbeGrid],
) -> Job[Result]:
    """Atomically write all files from the atlases in `tile_directory`, and list them in `metadata`."""
    with _stage_files(metadata, destination, settings) as (staging_directory, result):
        warnings = result.warnings
        atlases: list[dict[str, object]] = []
        for index, (width, height) in enumerate(metadata.sizes):
            yield Step("Writing atlases", index / len(metadata.sizes) / 2)
            file = staging_directory / destination.get_filename(f"_{index}.{settings.format}")
            intensity = _write_atlas(get_tile_path(tile_directory, index), file, warnings)
            atlases.append({"file": file.name, "width": width, "height": height, "intensity": intensity})
            if metadata.directional:
                file = file.with_name(f"{file.stem}_direction.{_DIRECTION_FORMATS[settings.format]}")
                atlases[-1]["direction"] = _write_directions(
                    get_tile_path(tile_directory, index, "direction"), file
                )
        model = None if settings.export == "none" else destination.get_filename("." + settings.export)
        if model:
            yield Step("Exporting the model", 0.5)
            warnings += export_model(scene, view_layer, metadata, staging_directory / model)
        document = {
            "schema": INDEX_SCHEMA,
            "mode": metadata.mode,
            "samples": metadata.samples,
            "denoised": metadata.denoised,
            "encoding": _ENCODINGS[settings.format],
            "directional": metadata.directional,
            "stationary_lights": metadata.stationary_lights,
            "model": model,
            "atlases": atlases,
            "light_volumes": [
                write_grid_file(grid, staging_directory / destination.get_filename(f"_probes_{index}.bin"))
                for index, grid in enumerate(probe_grids)
            ],
            "instances": [
                *map(_serialize_instance, metadata.transforms),
                *(
                    _serialize_instance(back) | {"back_of": transform.name}
                    for transform in metadata.transforms
                    if (back := transform.back_transform)
                ),
            ],
        }
        write_json(document, staging_directory / destination.get_filename(".json"), indent=1)
    return result


def copy_files(
    directory: Path, metadata: BakeMetadata, destination: Destination, settings: OutputSettings
) -> Result:
    """As `write_files`, for the files that it has written to `directory` with the same stem."""
    with _stage_files(metadata, destination, settings) as (staging_directory, result):
        for file in directory.iterdir():
            shutil.copyfile(file, staging_directory / file.name)
    return result


@contextmanager
def _stage_files(
    metadata: BakeMetadata, destination: Destination, settings: OutputSettings
) -> Iterator[tuple[Path, Result]]:
    """Yield a directory whose files replace those of `metadata` on exit, and a result that lists them."""
    destination.check_outputs(settings, metadata)
    result, outer_transaction = Result(""), destination.transaction
    with (
        nullcontext(outer_transaction) if outer_transaction else FileTransaction() as transaction,
        stage_directory(destination.directory, transaction) as staging_directory,
    ):
        yield staging_directory, result
        written = {
            destination.directory / file.name: hash_file(file) for file in sorted(staging_directory.iterdir())
        }
        retained = _remove_superseded_files(destination, metadata, written, transaction, result.warnings)
    blend_path = str(destination.blend_path or bpy.data.filepath)
    metadata.files = {
        _to_blender_path(file, blend_path): checksum for file, checksum in (retained | written).items()
    }
    metadata.blend_path = blend_path
    result.summary = f"Wrote {format_count(len(written), 'file')} in {destination.directory}"
    result.files = list(written)


def _remove_superseded_files(
    destination: Destination,
    metadata: BakeMetadata,
    written: Collection[Path],
    transaction: FileTransaction,
    warnings: list[str],
) -> dict[Path, str]:
    """Handle previous outputs that the new index omits, and return the checksums of those that remain.

    A file is deleted if its checksum matches `metadata` and the scene does not read it. A model is kept.
    """
    names = {file.name.casefold() for file in written}
    existing_files = destination.find_files(rf"{_ATLAS_SUFFIXES}|{_PROBE_SUFFIXES}|\.glb|\.fbx")
    superseded = [file for file in existing_files if file.name.casefold() not in names]
    retained = _find_unchanged_files(superseded, metadata)
    inputs = {path.resolve() for path in destination.get_protected_paths()} if retained else set()
    for file in destination.find_files(f"{_ATLAS_SUFFIXES}|{_PROBE_SUFFIXES}"):
        if file in retained and file.resolve() not in inputs:
            transaction.delete_file(file)
            superseded.remove(file)
            del retained[file]
    if superseded:
        name_list = format_name_list([file.name for file in superseded])
        warnings.append(f"Not part of this bake, and left in {destination.directory}: {name_list}")
    return retained


def _find_unchanged_files(files: Iterable[Path], metadata: BakeMetadata | None) -> dict[Path, str]:
    """Return the checksums of those of `files` that still match `metadata`."""
    recorded = (
        {_resolve_blender_path(stored_path): checksum for stored_path, checksum in metadata.files.items()}
        if metadata
        else {}
    )
    expected = {file: recorded.get(file.resolve()) for file in files}
    return {
        file: checksum
        for file, checksum in expected.items()
        if checksum and file.is_file() and hash_file(file) == checksum
    }


def delete_files(metadata: BakeMetadata) -> int:
    """Delete the outputs that are unmodified and that the scene does not read. Return their count."""
    owned_paths = (
        stored_path
        for stored_path in metadata.files
        if not _is_owned_by_other_blend(stored_path, metadata.blend_path)
    )
    checksums = {
        _resolve_blender_path(stored_path): metadata.files[stored_path] for stored_path in owned_paths
    }
    inputs = {path.resolve() for path in _collect_open_file_dependencies()}
    return _delete_unchanged_files(
        (file, checksum) for file, checksum in checksums.items() if file not in inputs
    )


def _collect_open_file_dependencies() -> set[Path]:
    return collect_dependencies(Path(bpy.data.filepath or "untitled.blend"))


def _is_owned_by_other_blend(stored_path: str, writer_path: str) -> bool:
    if not (writer_path and bpy.data.filepath):
        return False
    # A relative path moves with the directory of the .blend that wrote it.
    blend_path = _resolve_blender_path(
        "//" + Path(writer_path).name if stored_path.startswith("//") else writer_path
    )
    return blend_path.exists() and blend_path != _resolve_blender_path(bpy.data.filepath)


def _delete_unchanged_files(files: Iterable[tuple[Path, str]]) -> int:
    count = 0
    for file, checksum in files:
        with suppress(OSError):
            if file.is_file() and "_lightmap" in file.name and hash_file(file) == checksum:
                file.unlink()
                count += 1
    return count


def _write_atlas(tile: Path, file: Path, warnings: list[str]) -> float:
    """Return the intensity that scales the file's values. Append to `warnings` if texels are clipped."""
    pixels, intensity = read_raw_pixels(tile), 1.0
    max_channel = pixels[..., :3].max(axis=2)
    if count := np.count_nonzero(max_channel >= _MAX_HALF):
        warnings.append(
            f"{file.name}: {format_count(int(count), 'texel')} clipped to {_MAX_HALF:g}, "
            "the largest half float; lower the strength of the lights"
        )
    if file.suffix == tile.suffix:
        shutil.copyfile(tile, file)
        return intensity
    if file.suffix == ".png":  # Outliers next to a light must not reduce the precision of all other texels.
        maximum = float(max_channel.max())
        intensity = min(maximum, 2 * float(np.quantile(max_channel, 0.99))) or maximum or 1.0
        if count := np.count_nonzero(max_channel > intensity):
            warnings.append(
                f"{file.name}: {format_count(int(count), 'texel')} of up to {maximum:.3g} clipped to "
                f"the PNG's intensity of {intensity:.3g}; the exr and hdr formats keep them"
            )
        pixels[..., :3] /= intensity
    write_image(pixels, file, alpha=False)
    return intensity


def _write_directions(tile: Path, file: Path) -> dict[str, object]:
    """Return the index entry of `file`: a direction is its value × scale + offset."""
    if file.suffix == tile.suffix:
        shutil.copyfile(tile, file)
        return {"file": file.name, "scale": 1.0, "offset": 0.0}
    directions = read_raw_pixels(tile)
    # One range for all channels keeps alpha near a half, so a decoder that premultiplies loses little.
    limit = float(np.abs(directions).max())
    write_data_png(directions / (2 * limit) + 0.5, file)
    return {"file": file.name, "scale": 2 * limit, "offset": -limit}


def _serialize_instance(transform: AtlasTransform) -> dict[str, object]:
    return {
        "name": transform.name,
        "object": transform.object,
        "instancer": transform.instancer,
        "location": transform.location,
        "uv_map": transform.uv_map,
        "resolution": transform.resolution,
        "atlas": transform.atlas,
        "scale": transform.scale,
        "offset": transform.offset,
        "gltf_offset": transform.gltf_offset,
    }


def _to_blender_path(file: Path, blend_path: str) -> str:
    """Return a `//` path if `file` is under the directory of `blend_path`, so both can move together."""
    file, blend_directory = file.resolve(), Path(blend_path).resolve().parent
    is_inside = blend_path and file.is_relative_to(blend_directory)
    return "//" + file.relative_to(blend_directory).as_posix() if is_inside else str(file)


def _resolve_blender_path(stored_path: str) -> Path:
    return Path(bpy.path.abspath(stored_path)).resolve()
