"""Open a scene file with its scripts disabled, and save one."""

from pathlib import Path

import bpy

from ..blender.compat import FBX_IMPORTER
from ..blender.migrations import require_supported_file
from ..core.files import check_writable
from ..core.transaction import FileTransaction
from ..errors import CubelightError
from ..jobs import get_blender_error_message
from .open_errors import diagnose_open_error
from .sequence_storage import stage_sequences

_IMPORTERS = {
    ".glb": ("import_scene", "gltf"),
    ".gltf": ("import_scene", "gltf"),
    ".fbx": FBX_IMPORTER,
    ".obj": ("wm", "obj_import"),
}


def open_scene(path: Path) -> bpy.types.Scene:
    """Replace the open file with `path`, a .blend file or an importable model."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise CubelightError(f"No such scene file: {path}")
    if suffix != ".blend" and suffix not in _IMPORTERS:
        raise CubelightError(
            f"{path} is not a scene in a supported format: give a .blend, {', '.join(_IMPORTERS)} file"
        )
    try:
        if suffix == ".blend":
            # `load_ui` also restores the workspaces, and the active scene and view layer.
            bpy.ops.wm.open_mainfile(filepath=str(path.absolute()), load_ui=True, use_scripts=False)
        else:
            load_empty_scene()
            group, name = _IMPORTERS[suffix]
            getattr(getattr(bpy.ops, group), name)(filepath=str(path.absolute()))
    except RuntimeError as error:
        cause = diagnose_open_error(path, get_blender_error_message(error))
        raise CubelightError(f"Cannot open {path}: {cause}") from error
    if suffix != ".blend" and not bpy.context.scene.objects:
        cause = diagnose_open_error(path, "it is damaged, or contains no objects")
        raise CubelightError(f"Cannot open {path}: {cause}")
    require_supported_file()
    return bpy.context.scene


def load_empty_scene() -> bpy.types.Scene:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True, load_ui=False)
    return bpy.context.scene


def check_save_path(path: Path) -> None:
    if path.suffix.lower() != ".blend":
        raise CubelightError(f"Cannot save the scene as {path}: the name must end in .blend")
    check_writable(path)


def save_scene(path: Path) -> None:
    """Save the open file with its frames. Blender itself writes atomically, and remaps relative paths."""
    check_save_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileTransaction() as transaction:  # The save handler also copies frames, but cannot fail the save.
        stage_sequences(path, transaction)
        transaction.add_commit_action(lambda: _save_blend_file(path))


def _save_blend_file(path: Path) -> None:
    try:
        bpy.ops.wm.save_as_mainfile(filepath=str(path.absolute()))
    except RuntimeError as error:
        raise CubelightError(f"Cannot save {path}: {get_blender_error_message(error)}") from error
