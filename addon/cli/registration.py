"""`blender --command cubelight`."""

from collections.abc import Iterator
from contextlib import contextmanager

import bpy

from ..blender.registration import Registration
from .main import main


@contextmanager
def _register_command() -> Iterator[None]:
    handle = bpy.utils.register_cli_command("cubelight", main)
    yield
    bpy.utils.unregister_cli_command(handle)


# The wheel has no `--command`.
REGISTRATION = Registration(contexts=[_register_command] if bpy.app.binary_path else [])
