"""The preview of an 8-bit file in the options of the file browser."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import bpy
import bpy.utils.previews

from ..addon.blender.icons import set_preview_pixels
from ..addon.blender.registration import Registration
from ..addon.blender.tone_mapping import apply_tone_settings
from ..addon.core.arrays import Pixels
from ..addon.errors import CubelightError
from ..addon.texture.tone_settings import ToneSettings

_PREVIEW_SCALE = 10


class TonePreview:
    """Shows small linear `pixels` as an 8-bit file with the given settings would store them."""

    #: It has one entry, because a window has one file browser.
    icons: "bpy.utils.previews.ImagePreviewCollection"

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        self._settings: ToneSettings | None = None
        self._clipped_fraction = 0.0

    def update(self, settings: ToneSettings) -> None:
        """Not callable while drawing: the view transform needs temporary datablocks."""
        if settings == self._settings:
            return
        self._settings = settings
        with suppress(CubelightError):  # The export reports it.
            pixels = apply_tone_settings(self._pixels, settings)
            is_covered = pixels[..., 3] > 0
            is_clipped = is_covered & (pixels[..., :3].max(axis=-1) > 1.004)
            self._clipped_fraction = int(is_clipped.sum()) / max(int(is_covered.sum()), 1)
            self.icons.clear()  # Blender caches an icon's texture by its ID.
            set_preview_pixels(self.icons.new("preview"), pixels)

    def draw(self, layout: bpy.types.UILayout) -> None:
        if preview := self.icons.get("preview"):
            column = layout.box().column()
            column.template_icon(preview.icon_id, scale=_PREVIEW_SCALE)
            if self._clipped_fraction:
                column.label(
                    text=f"{max(self._clipped_fraction, 0.01):.0%} of the pixels are clipped", icon="ERROR"
                )
            else:
                column.label(text="Nothing is clipped", icon="CHECKMARK")


@contextmanager
def _register_icons() -> Iterator[None]:
    TonePreview.icons = bpy.utils.previews.new()
    yield
    bpy.utils.previews.remove(TonePreview.icons)


REGISTRATION = Registration(contexts=[_register_icons])
