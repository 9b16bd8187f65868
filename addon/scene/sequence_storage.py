"""The files of captured image sequences, which are stored beside each .blend file that is saved with them.

A sequence has a directory of its own, with a unique name, numbered EXR files and a manifest. Its frames
never change, and saving never deletes them.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import bpy

from ..blender.registration import Registration
from ..core.files import stage_directory
from ..core.serialization import format_json
from ..core.transaction import FileTransaction
from ..errors import CubelightError

FRAMES_DIRECTORY_NAME = "cubelight_frames"
MANIFEST_NAME = "cubelight.json"
#: Custom property of an image: (first frame, frame count).
FRAME_RANGE_KEY = "cubelight_frames"
_FRAME_PATTERN = "[0-9]" * 6 + "*.exr"

#: While a save runs: the images whose paths it changed, and their previous paths.
_previous_paths: list[tuple[bpy.types.Image, str]] = []


def get_frame_path(directory: Path, number: int) -> Path:
    # Numbered from 1 whatever the first frame is, as a file's number cannot be negative.
    return directory / f"{number:06}.exr"


def get_sequence_directory(image: bpy.types.Image) -> Path:
    return Path(os.path.normpath(bpy.path.abspath(image.filepath, library=image.library))).parent


def find_sequence_images() -> list[bpy.types.Image]:
    return [image for image in bpy.data.images if FRAME_RANGE_KEY in image and image.source == "SEQUENCE"]


def format_manifest(directory: Path, frame_count: int, blend_path: Path | None) -> str:
    """Return the manifest's JSON. `blend_path` is the file that uses the sequence, or None if unsaved."""
    users = [str(blend_path)] if blend_path else []
    with suppress(ValueError):  # On another drive, the path stays absolute.
        users = [Path(os.path.relpath(user, directory)).as_posix() for user in users]
    return format_json({"frames": frame_count, "used_by": users})


def link_or_copy_file(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Another drive, or a file system without hard links.
        shutil.copyfile(source, target)


def delete_sequence_files(directory: Path) -> None:
    """Delete the frames and the manifest, and `directory` too unless it contains other files."""
    for file in (*_list_frame_files(directory), directory / MANIFEST_NAME):
        file.unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()
        directory.parent.rmdir()


def stage_sequences(blend_path: Path, transaction: FileTransaction) -> None:
    """Stage the frames that the open file needs beside `blend_path`, and that are not there yet."""
    for image, target in _find_images_to_relocate(blend_path):
        source = get_sequence_directory(image)
        if missing := [file for file in _list_frame_files(source) if not (target / file.name).is_file()]:
            with stage_directory(target.parent, transaction) as staging_directory:
                (staging_directory / target.name).mkdir()
                for file in missing:
                    link_or_copy_file(file, staging_directory / target.name / file.name)
                manifest = format_manifest(target, image[FRAME_RANGE_KEY][1], blend_path)
                (staging_directory / target.name / MANIFEST_NAME).write_text(manifest, encoding="utf-8")


def _list_frame_files(directory: Path) -> list[Path]:
    return [file for file in directory.glob(_FRAME_PATTERN) if file.stem.isdecimal()]


def _find_images_to_relocate(blend_path: Path) -> list[tuple[bpy.types.Image, Path]]:
    """Return (image, target directory) pairs. A linked image's frames stay with its library."""
    root = Path(os.path.normpath(blend_path.absolute())).parent / FRAMES_DIRECTORY_NAME
    return [
        (image, root / source.name)
        for image in find_sequence_images()
        if image.users and not image.library
        if (source := get_sequence_directory(image)).parent.name == FRAMES_DIRECTORY_NAME
        if source.parent != root
    ]


def format_image_path(file: Path, blend_path: Path) -> str:
    """Return the relative path to give an image of the open file, for a save to `blend_path`."""
    current = Path(bpy.data.filepath or blend_path)
    if current.parent == blend_path.parent:
        return "//" + file.relative_to(blend_path.parent).as_posix()
    if current.anchor != file.anchor:  # Blender cannot remap a path between drives.
        return str(file)
    # A handler cannot tell whether the save remaps paths. A path through the root is valid either way.
    depth = max(len(current.parents), len(blend_path.parents)) - 1
    return "//" + "../" * depth + file.relative_to(file.anchor).as_posix()


def _store_sequences(filepath: str, *_: object) -> None:
    """save_pre handler: copy the sequences beside `filepath`, and point their images at the copies."""
    _previous_paths.clear()
    if not filepath:  # The startup file.
        return
    blend_path = Path(os.path.normpath(Path(filepath).absolute()))
    try:
        with FileTransaction() as transaction:
            stage_sequences(blend_path, transaction)
    except CubelightError as error:
        _report_error(f"Cubelight's frames were not stored with {blend_path.name}. {error}")
        return
    for image, target in _find_images_to_relocate(blend_path):
        if target.is_dir():
            _previous_paths.append((image, image.filepath))
            image.filepath_raw = format_image_path(get_frame_path(target, 1), blend_path)


def _finish_save(filepath: str, *_: object) -> None:
    """save_post handler: after Save Copy, the open file keeps its own frames."""
    if bpy.data.filepath and filepath and Path(filepath).resolve() == Path(bpy.data.filepath).resolve():
        _previous_paths.clear()
    _restore_image_paths()


def _restore_image_paths(*_: object) -> None:
    while _previous_paths:
        image, path = _previous_paths.pop()
        image.filepath_raw = path


def _report_error(message: str) -> None:
    """A handler can neither cancel a save nor add to its reports."""
    if bpy.app.background:
        raise CubelightError(message)  # Blender prints it.

    def draw_popup(menu: bpy.types.Menu, _context: bpy.types.Context) -> None:
        menu.layout.label(text=message)
        menu.layout.label(text="Fix the error and save again, or save in another directory.")

    def show_popup() -> None:
        manager = bpy.context.window_manager
        with bpy.context.temp_override(window=manager.windows[0]):
            manager.popup_menu(draw_popup, title="Frames Not Saved", icon="ERROR")

    bpy.app.timers.register(show_popup, first_interval=0.1)  # When the file browser has closed.


REGISTRATION = Registration(
    handlers=[
        ("save_pre", _store_sequences),
        ("save_post", _finish_save),
        ("save_post_fail", _restore_image_paths),
    ]
)
