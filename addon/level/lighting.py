"""Describe a level's lights, and write its atlases and light volumes."""

from math import acos, pi, tan
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from ..blender.cleanup import CleanupStack
from ..blender.images import read_raw_pixels
from ..core.arrays import Floats
from ..cube.panorama import resize_panorama
from ..export.lights import compute_light_power
from ..light_volume.harmonics import BASIS_FACTORS, evaluate_polynomials, rotate_coefficients
from ..light_volume.storage import load_probe_grids
from ..lightmap.metadata import BakeMetadata, get_tile_path, unpack_atlases
from ..scene.lights import get_area_size, get_spot_cosines
from .assets import MIN_PANORAMA_WIDTH, read_panorama, write_data_image
from .description import Atlas, Bounds, Light, LightVolume, Panorama
from .hierarchy import SourceNode
from .model import ExportedModel
from .space import AXES, LevelSpace, compute_bounds, to_matrix, to_vector

_SKY_VOLUME_MARGIN_METERS = 1.0


def describe_lights(model: ExportedModel, metadata: BakeMetadata, space: LevelSpace) -> list[Light]:
    return [
        _describe_light(index, node.source, space, is_baked=metadata.has_direct_light(node.source.mobility))
        for index, node in enumerate(model.nodes)
        if node.source and node.source.kind == "LIGHT"
    ]


def _describe_light(index: int, source: SourceNode, space: LevelSpace, *, is_baked: bool) -> Light:
    light, matrix, meters = (
        source.object.data,
        Matrix(source.model_node.matrix.tolist()),
        space.meters_per_unit,
    )
    power, size = compute_light_power(light, matrix), (0.0, 0.0)
    radius = inner_angle = outer_angle = 0.0
    if light.type == "SUN":
        gain, radius = 1.0, light.angle / 2
    elif light.type == "AREA":
        outer_angle = min(max(light.spread / 2, 1e-3), pi / 2)
        # Cycles concentrates the same power within a narrower spread.
        gain = meters**2 / pi * tan(outer_angle) / (tan(outer_angle) - outer_angle)
        width, height = get_area_size(light)
        size = (width * matrix.col[0].length * meters, height * matrix.col[1].length * meters)
    else:
        gain, radius = meters**2 / (4 * pi), light.shadow_soft_size * meters
    if light.type == "SPOT":
        outer_angle = light.spot_size / 2
        inner_angle = acos(min(get_spot_cosines(light)[1], 1))
    return Light(
        name=source.model_node.name,
        type=light.type,
        mobility=source.mobility,
        is_baked=is_baked,
        node=index,
        matrix=to_matrix(space.convert_poses(source.model_node.matrix)),
        color=to_vector(power / power.max() if power.any() else (1, 1, 1)),
        intensity=float(power.max()) * gain,
        casts_shadow=light.use_shadow,
        radius=radius,
        range=light.cutoff_distance * meters if light.type != "SUN" and light.use_custom_distance else None,
        inner_angle=inner_angle,
        outer_angle=outer_angle,
        size=size,
        is_ellipse=light.type == "AREA" and light.shape in ("DISK", "ELLIPSE"),
    )


def write_atlases(scene: bpy.types.Scene, metadata: BakeMetadata, directory: Path) -> list[Atlas]:
    atlases = []
    if not metadata.sizes:
        return []
    (directory / "lightmaps").mkdir()
    with CleanupStack() as cleanup:
        unpack_atlases(scene, tile_directory := cleanup.create_temp_directory(), metadata)
        for index, (width, height) in enumerate(metadata.sizes):
            direction_file = f"lightmaps/direction_{index}.exr" if metadata.directional else None
            atlases.append(Atlas(f"lightmaps/atlas_{index}.exr", width, height, direction_file))
            (directory / atlases[-1].file).write_bytes(get_tile_path(tile_directory, index).read_bytes())
            if direction_file:
                pixels = read_raw_pixels(get_tile_path(tile_directory, index, "direction"))
                pixels[..., :3] = pixels[..., :3] @ AXES.T
                write_data_image(pixels, directory / direction_file, alpha=True)
    return atlases


def write_light_volumes(scene: bpy.types.Scene, space: LevelSpace, directory: Path) -> list[LightVolume]:
    volumes = []
    for index, grid in enumerate(load_probe_grids(scene)):
        # The description's z, y and x are Blender's −y, z and x.
        indirect, direct = (
            rotate_coefficients(coefficients, AXES)[:, ::-1].transpose(1, 2, 0, 3, 4)
            for coefficients in (grid.indirect, grid.direct)
        )
        bounds = compute_bounds(space.convert_points([grid.minimum, grid.maximum]))
        volumes.append(_write_light_volume(directory, index, bounds, indirect, direct))
    return volumes


def write_sky_volume(panorama: Panorama, bounds: Bounds, directory: Path) -> LightVolume:
    """For a level without static meshes: write a volume around `bounds` with the light of the open sky."""
    width, height = MIN_PANORAMA_WIDTH, MIN_PANORAMA_WIDTH // 2
    radiance = resize_panorama(read_panorama(directory, panorama), width, height)[..., :3]
    polar_angles, longitudes = np.mgrid[0.5:height, 0.5:width] * pi / height
    radii = np.sin(polar_angles)
    directions = np.dstack([-radii * np.cos(longitudes), np.cos(polar_angles), -radii * np.sin(longitudes)])
    solid_angles = 4 * pi * radii / radii.sum()
    basis = evaluate_polynomials(directions) * BASIS_FACTORS
    indirect = np.tile(np.einsum("yx,yxk,yxc->kc", solid_angles, basis, radiance), (2, 2, 2, 1, 1))
    margin = _SKY_VOLUME_MARGIN_METERS
    limits = np.array([bounds.minimum, bounds.maximum]) + np.array([[-margin], [margin]])
    return _write_light_volume(directory, 0, compute_bounds(limits), indirect, np.zeros_like(indirect))


def _write_light_volume(
    directory: Path, index: int, bounds: Bounds, indirect: Floats, direct: Floats
) -> LightVolume:
    """The coefficients are indexed [z, y, x, coefficient, channel]."""
    (directory / "volumes").mkdir(exist_ok=True)
    files = f"volumes/indirect_{index}.bin", f"volumes/direct_{index}.bin"
    for file, coefficients in zip(files, (indirect, direct), strict=True):
        np.ascontiguousarray(coefficients, "<f4").tofile(directory / file)
    z_count, y_count, x_count = indirect.shape[:3]
    return LightVolume(bounds, (x_count, y_count, z_count), *files)
