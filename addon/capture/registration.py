import bpy

from ..blender.migrations import Migration, register_migration
from ..blender.registration import Registration
from ..render.image_sequence import migrate_image_sequences
from .properties import CubelightProbe, CubelightProbeCollection

REGISTRATION = Registration(
    classes=[CubelightProbeCollection, CubelightProbe],
    properties=[(bpy.types.Object, "cubelight_probe", bpy.props.PointerProperty(type=CubelightProbe))],
    contexts=[register_migration(Migration(schema=2, convert=migrate_image_sequences))],
)
