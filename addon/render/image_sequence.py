"""Store one image per frame, in a form that an Image Texture node displays without the add-on.

A single frame is packed into the .blend file. Several frames are numbered EXR files in a new directory for
each sequence, so that canceling modifies no existing sequence and undo can restore the previous one.
"""

import uuid
from pathlib import Path

import bpy

from ...shaders.graph.roles import Role, filter_by_role, set_role
from ..blender.cleanup import CleanupStack
from ..blender.color_management import LINEAR_REC709, set_color_space
from ..blender.images import create_packed_image
from ..blender.migrations import OutdatedData
from ..core.arrays import Pixels
from ..core.files import check_writable, sanitize_filename, write_atomically
from ..core.transaction import report_write_errors
from ..scene.sequence_storage import (
    FRAME_RANGE_KEY,
    FRAMES_DIRECTORY_NAME,
    MANIFEST_NAME,
    delete_sequence_files,
    format_image_path,
    format_manifest,
    get_frame_path,
    get_sequence_directory,
    link_or_copy_file,
)

ROLE = Role.RECORDING


class ImageSequenceWriter:
    """Call `add_frame` or `repeat_frame` for each of `frames` in order, then `finish_sequence`.

    `cleanup` deletes an unfinished sequence. In an unsaved file, or with `use_temp_directory`, the files stay
    in bpy.app.tempdir until the next save.
    """

    def __init__(
        self, cleanup: CleanupStack, name: str, frames: range, *, use_temp_directory: bool = False
    ) -> None:
        self._name, self._frames = name, frames
        self._frame_count = 0
        self._still_pixels: Pixels | None = None
        self._blend_path = None if use_temp_directory or not bpy.data.filepath else Path(bpy.data.filepath)
        parent = self._blend_path.parent if self._blend_path else Path(bpy.app.tempdir)
        self._directory = parent / FRAMES_DIRECTORY_NAME / f"{sanitize_filename(name)}-{uuid.uuid4().hex[:8]}"
        self._rollback = cleanup.enter_context(CleanupStack())
        if len(frames) > 1:
            manifest = self._directory / MANIFEST_NAME
            check_writable(manifest)
            with write_atomically(manifest) as file:
                file.write_text(
                    format_manifest(self._directory, len(frames), self._blend_path), encoding="utf-8"
                )
            self._rollback.callback(delete_sequence_files, self._directory)

    def add_frame(self, pixels: Pixels) -> None:
        """Write `pixels` as the next frame. Its size may differ from that of other frames."""
        self._frame_count += 1
        if len(self._frames) == 1:
            self._still_pixels = pixels
            return
        with (
            CleanupStack() as cleanup,
            write_atomically(get_frame_path(self._directory, self._frame_count)) as file,
        ):
            file.write_bytes(
                cleanup.register_temporary(create_packed_image(self._name, pixels)).packed_file.data
            )

    def repeat_frame(self) -> None:
        """Write a copy of the previous frame as the next frame."""
        self._frame_count += 1
        self._copy_frame(self._frame_count - 1, self._frame_count)

    def finish_sequence(self) -> bpy.types.Image:
        """Return the image for `assign_sequence_image`. The caller removes the image that it replaces."""
        assert self._frame_count == len(self._frames), (
            f"wrote {self._frame_count} of {len(self._frames)} frames"
        )
        if self._still_pixels is not None:
            image = create_packed_image(self._name, self._still_pixels)
        else:
            self._copy_frame(1, 0)  # Blender loads file 0 on the frames before a sequence.
            image = bpy.data.images.load(str(get_frame_path(self._directory, 1)))
            image.name, image.source, image.alpha_mode = self._name, "SEQUENCE", "CHANNEL_PACKED"
            set_color_space(image.colorspace_settings, LINEAR_REC709)
            if self._blend_path:
                image.filepath = format_image_path(get_frame_path(self._directory, 1), self._blend_path)
        image[FRAME_RANGE_KEY] = (self._frames.start, len(self._frames))
        self._rollback.pop_all()
        return set_role(image, ROLE)

    def _copy_frame(self, source_number: int, target_number: int) -> None:
        with report_write_errors(self._directory):
            link_or_copy_file(
                get_frame_path(self._directory, source_number), get_frame_path(self._directory, target_number)
            )


def get_sequence_frames(image: bpy.types.Image) -> range:
    first_frame, frame_count = image[FRAME_RANGE_KEY]
    return range(first_frame, first_frame + frame_count)


def assign_sequence_image(texture_node: bpy.types.Node, image: bpy.types.Image) -> None:
    """Assign `image` to `texture_node`. Frames outside its range show its first or last frame."""
    frames = get_sequence_frames(image)
    texture_node.image = image
    image_user = texture_node.image_user
    image_user.frame_start, image_user.frame_duration, image_user.frame_offset = frames.start, len(frames), 0
    image_user.use_cyclic, image_user.use_auto_refresh = False, True


def is_sequence_complete(image: bpy.types.Image) -> bool:
    """Return whether every frame file exists. They are missing if only the .blend file was moved."""
    numbers = range(1, len(get_sequence_frames(image)) + 1)
    directory = get_sequence_directory(image)
    return image.source != "SEQUENCE" or all(
        get_frame_path(directory, number).is_file() for number in numbers
    )


def migrate_image_sequences(outdated: OutdatedData) -> None:
    """Schema 1 tagged frames as data, so their colors did not follow a change of the working space."""
    for image in filter_by_role(outdated.datablocks, ROLE):
        if image.colorspace_settings.is_data:
            with CleanupStack() as cleanup:
                working_image = cleanup.register_temporary(
                    bpy.data.images.new("Cubelight", 1, 1, float_buffer=True)
                )
                image.colorspace_settings.name = working_image.colorspace_settings.name
