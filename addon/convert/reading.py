"""Read any cubemap: a container, a sheet, a panorama or six files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from ..core.arrays import Pixels
from ..core.settings import Settings, declare_setting
from ..cube.axes import OPENEXR_FACE_AXES, from_axis_convention, reorient_faces
from ..cube.cubemap import Cubemap
from ..cube.face_matching import FaceMapping, MatchResult, match_faces
from ..cube.faces import FACE_AXES
from ..cube.layouts import CUBE_LAYOUTS
from ..cube.panorama import compute_default_face_size, resize_panorama, to_cube, to_panorama
from ..cube.resize import resize_cubemap, upscale_face
from ..errors import CubelightError
from ..jobs import Job, Result, Step, run
from ..texture.limits import MAX_SIZE, check_size
from .decoding import OPENEXR_CUBE, DecodedImage, create_decode_job, has_panorama_aspect, report_read_errors
from .engines import ENGINE_CHOICES, TARGET_ENGINES
from .face_sets import QUAKE_ORDER, UNITY_ORDER, FaceSet, find_face_set_in_directory, find_face_set_of_file

#: The default face size limit for a panorama that becomes part of a scene. Its float texture takes 400 MB.
MAX_SCENE_FACE_SIZE = 2048
# Downsampling to at least this width keeps the second resampling from blurring a small cube.
_MIN_WORKING_WIDTH = 8192


@dataclass(frozen=True)
class InputSettings(Settings):
    from_engine: str = declare_setting(
        "auto",
        "From",
        "The engine that the input was made for",
        choices={"auto": ("Automatic", "Detect it from the metadata, file name and edges"), **ENGINE_CHOICES},
    )
    from_layout: str = declare_setting(
        "auto",
        "Input Layout",
        "How the faces are arranged in the input image",
        choices={
            "auto": ("Automatic", "Detect it from the aspect ratio and edges"),
            "panorama": ("Panorama", "An equirectangular image of any aspect ratio"),
            **{name: (layout.label, f"Read it as a {layout.label}") for name, layout in CUBE_LAYOUTS.items()},
        },
    )
    colorspace: str = declare_setting(
        "auto",
        "Color Space",
        "How the input's values are encoded",
        choices={
            "auto": ("Automatic", "sRGB for integer images, linear for float images"),
            "srgb": ("sRGB", "Encoded for display"),
            "linear": ("Linear", "Proportional to light"),
        },
    )
    size: int = declare_setting(
        0,
        "Size",
        "Width of a face in pixels; 0 keeps the input's",
        minimum=0,
        maximum=MAX_SIZE,
        subtype="PIXEL",
    )


@dataclass(kw_only=True)
class ReadResult(Result):
    """`summary` describes the detected layout and axes; `files` are the input files."""

    #: A cube at its source size, or a panorama in Blender's mapping.
    content: Cubemap | Pixels = field(repr=False)
    size: int
    is_high_precision: bool
    level_count: int = 1
    #: The width in the file, if it holds a panorama in Blender's mapping. Otherwise 0.
    native_panorama_width: int = 0

    @cached_property
    def cube(self) -> Cubemap:
        if isinstance(self.content, Cubemap):
            return resize_cubemap(self.content, self.size)
        return to_cube(self.content, self.size)

    def compute_panorama(self, size: int = 0) -> Pixels:
        """Return a panorama 4 × `size` wide. With `size` 0, a source panorama is returned unchanged."""
        if isinstance(self.content, Cubemap) or 4 * size > self.content.shape[1]:
            return to_panorama(self.cube, 4 * (size or self.size))
        return resize_panorama(self.content, 4 * size, 2 * size) if size else self.content


@dataclass(frozen=True)
class _DetectedContent:
    content: Sequence[Pixels] | Pixels
    description: str
    engine: str = "d3d"
    warnings: Sequence[str] = ()


def read_cubemap(
    path: Path, settings: InputSettings | None = None, *, max_size: int = MAX_SIZE
) -> ReadResult:
    """`path` is a file, the directory of a six-file set, or one of its files.

    `max_size` limits the face size that a panorama gives when `settings.size` is 0.
    """
    return run(create_read_job(Path(path), settings or InputSettings(), max_size))


def create_read_job(path: Path, settings: InputSettings, max_size: int = MAX_SIZE) -> Job[ReadResult]:
    yield Step(f"Reading {path.name}", 0.0)
    max_width = max(4 * (settings.size or max_size), _MIN_WORKING_WIDTH)
    decode = partial(create_decode_job, colorspace=settings.colorspace, max_panorama_width=max_width)
    image = None
    if not path.is_dir():
        image = yield from decode(path, is_panorama=settings.from_layout == "panorama")
    with report_read_errors(path):
        face_set = _find_face_set(path, image, settings)
    files = face_set.files if face_set else [path]
    images = [image if image and file == path else run(decode(file)) for file in files]
    with report_read_errors(path):
        detected = (
            _assemble_face_set(face_set, images, settings)
            if face_set
            else _detect_layout(images[0], settings)
        )

    engine_name = detected.engine if settings.from_engine == "auto" else settings.from_engine
    engine, content = TARGET_ENGINES[engine_name], detected.content
    oriented: Cubemap | Pixels
    native_panorama_width, warnings = 0, list(detected.warnings)
    if isinstance(content, np.ndarray):
        source_width = images[0].source_size[0] if images[0].source_size else content.shape[1]
        if not settings.size and compute_default_face_size(source_width) > max_size:
            warnings.append(
                f"{path.name} was reduced to {max_size} px faces; the size option allows {MAX_SIZE}"
            )
        if not engine.panorama_quarter_turns:
            native_panorama_width = source_width
        rotation = engine.panorama_quarter_turns * content.shape[1] // 4
        oriented, size = (
            np.roll(content, -rotation, axis=1) if rotation else content,
            min(compute_default_face_size(content.shape[1]), max_size),
        )
    else:
        oriented, size = from_axis_convention(content, engine.axis_convention), len(content[0])
    if any(image.has_non_finite_values for image in images):
        warnings.append(f"{path.name} has pixels that are infinite or NaN; they were replaced")
    axes = "" if engine_name == "d3d" else f", in the axes of {engine.label}"
    return ReadResult(
        f"Read {path.absolute().name} as {detected.description}{axes}",
        files,
        warnings,
        content=oriented,
        size=settings.size or size,
        is_high_precision=any(image.is_high_precision for image in images),
        level_count=images[0].level_count,
        native_panorama_width=native_panorama_width,
    )


def _find_face_set(path: Path, image: DecodedImage | None, settings: InputSettings) -> FaceSet | None:
    """Return the six-file set that `path` denotes, if any. `image` is None for a directory."""
    if not image:
        return find_face_set_in_directory(path)
    layer_count, height, width = image.layers.shape[:3]
    if layer_count == 6 or settings.from_layout != "auto" or image.layout not in ("", "faces"):
        return None
    face_set = find_face_set_of_file(path)
    # Numbered sheets and panoramas are frames of an animation, not faces.
    if face_set and (width == height or (len(face_set.files) == 6 and not face_set.scheme.is_ambiguous)):
        face_set.check_complete()
        return face_set
    return None


def _equalize_faces(files: Sequence[Path], images: Sequence[DecodedImage]) -> tuple[list[Pixels], list[str]]:
    """Scale all faces to the largest dimension among them, as Quake engines do. Also return warnings."""
    for file, image in zip(files, images, strict=True):
        if len(image.layers) != 1:
            raise CubelightError(f"{file.name} is a whole cubemap, not one face")
    faces = [image.layers[0] for image in images]
    size = max(max(face.shape[:2]) for face in faces)
    check_size(size)
    stretched = [
        f"{file.name} ({face.shape[1]}×{face.shape[0]})"
        for file, face in zip(files, faces, strict=True)
        if face.shape[0] != face.shape[1]
    ]
    warnings = (
        [f"Non-square faces were stretched to {size}×{size}: {', '.join(stretched)}"] if stretched else []
    )
    return [upscale_face(face, size) for face in faces], warnings


def _assemble_face_set(
    face_set: FaceSet, images: Sequence[DecodedImage], settings: InputSettings
) -> _DetectedContent:
    faces, warnings = _equalize_faces(face_set.files, images)
    conventions, is_8_bit = face_set.scheme.conventions, not all(image.is_high_precision for image in images)
    # An editor drops the comment of a retouched face, so any remaining comment applies to the whole set.
    engines = {image.engine for image in images if image.layout == "faces"}
    if settings.from_engine == "auto" and len(engines) > 1:
        raise CubelightError(f"its faces were written for different engines: {', '.join(sorted(engines))}")
    engine = engines.pop() if engines and settings.from_engine == "auto" else settings.from_engine
    if engine == "auto":
        match_result = match_faces(faces, conventions, is_8_bit=is_8_bit)
        mapping, reason = match_result.mapping, _format_match_reason(match_result)
        warnings += _format_ambiguity_warning(match_result, len(conventions), "From (--from)")
        engine = "quake" if mapping == QUAKE_ORDER else "d3d"
    else:
        engine_mappings = {"unity": UNITY_ORDER, "quake": QUAKE_ORDER}
        default_mapping = next(
            convention for convention in conventions if convention not in engine_mappings.values()
        )
        mapping = engine_mappings[engine] if engine_mappings.get(engine) in conventions else default_mapping
        reason = "as recorded" if settings.from_engine == "auto" else "as requested"
        if (best_match := match_faces(faces, [mapping], is_8_bit=is_8_bit)).mapping != mapping:
            warnings.append(f"The faces do not join {reason}; they do in {best_match.mapping.name}")
    face_names = face_set.scheme.face_names
    order = ", ".join(
        face_names[index] + (f" turned {90 * rotation}°" if rotation else "")
        for index, rotation in zip(mapping.image_indices, mapping.turns, strict=True)
    )
    description = f"six {len(faces[0])} px faces in {mapping.name} [{order}], {reason}"
    return _DetectedContent(mapping.arrange_faces(faces), description, engine, warnings)


def _detect_layout(image: DecodedImage, settings: InputSettings) -> _DetectedContent:
    layer_count, height, width = image.layers.shape[:3]
    engine = image.engine if image.engine in TARGET_ENGINES else "d3d"
    if layer_count == 6:
        return _DetectedContent(
            list(image.layers), f"a cube of {width} px faces ({image.format_name})", engine
        )
    pixels, requested = image.layers[0], settings.from_layout
    if requested == "auto" and image.layout == OPENEXR_CUBE and height == 6 * width:
        check_size(width)
        faces = reorient_faces(CUBE_LAYOUTS["column"].extract_cells(pixels), OPENEXR_FACE_AXES, FACE_AXES)
        return _DetectedContent(faces, f"an OpenEXR cube of {width} px faces")
    # A declared layout no longer holds once the image is cropped to another shape.
    is_declared = requested == "auto" and (
        image.layout == "panorama"
        or (image.layout in CUBE_LAYOUTS and CUBE_LAYOUTS[image.layout].is_valid_size(width, height))
    )
    requested = image.layout if is_declared else requested
    if requested == "panorama" or (requested == "auto" and has_panorama_aspect(width, height)):
        description = "a {}×{} panorama".format(*image.source_size or (width, height))
        reduction = f", downsampled to {width}×{height}" if image.source_size else ""
        return _DetectedContent(pixels, description + reduction, engine)
    layouts = [
        layout
        for name, layout in CUBE_LAYOUTS.items()
        if requested in ("auto", name) and layout.is_valid_size(width, height)
    ]
    if not layouts:
        raise CubelightError(
            f"its size of {width}×{height} does not match a {CUBE_LAYOUTS[requested].label}"
            if requested != "auto"
            else f"it is a flat {width}×{height} image, not a strip, cross, 3×2 or 2×3 sheet, 2:1 panorama, "
            "or one of six files named as faces"
        )
    cells = {
        cell: view
        for layout in layouts
        for cell, view in zip(layout.cells, layout.extract_cells(pixels), strict=True)
    }
    views, conventions = list(cells.values()), [layout.get_face_mapping(list(cells)) for layout in layouts]
    check_size(len(views[0]))
    is_explicit = requested != "auto" or (settings.from_engine != "auto" and len(layouts) == 1)
    match_result = (
        MatchResult(conventions[0], "unique", is_default=True)
        if is_explicit
        else match_faces(views, conventions, is_8_bit=not image.is_high_precision)
    )
    mapping = match_result.mapping
    reason = (
        "as recorded"
        if is_declared
        else "as requested"
        if is_explicit
        else _format_match_reason(match_result)
    )
    description = f"a {_format_layout_name(mapping, conventions)}, {len(views[0])} px faces, {reason}"
    return _DetectedContent(
        mapping.arrange_faces(views),
        description,
        engine,
        _format_ambiguity_warning(match_result, len(layouts), InputSettings.format_option("from_layout")),
    )


def _format_layout_name(mapping: FaceMapping, conventions: Sequence[FaceMapping]) -> str:
    return mapping.name if mapping in conventions else f"sheet in {mapping.name}"


def _format_match_reason(match_result: MatchResult) -> str:
    if match_result.edges == "unique":
        return "whose edges join"
    return "by convention, as the edges are ambiguous" if match_result.is_default else "which fits it best"


def _format_ambiguity_warning(match_result: MatchResult, candidate_count: int, option: str) -> list[str]:
    if match_result.edges == "unique" or candidate_count == 1:
        return []
    fallback = "the most common convention" if match_result.is_default else "the most likely one"
    return [f"The face order is ambiguous from the edges, so {fallback} was used; {option} overrides it"]
