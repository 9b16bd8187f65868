import pytest

from cubelight.addon.scene.bake_roles import BakeRole, classify_object
from support.levels import add_collection_instance, add_tiles, get_finding_codes, move_to_collection
from support.lightmaps import add_floor, run_bake
from support.scenes import add_primitive


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("UCX_Wall_01", BakeRole(is_collision=True)),
        ("UBX_Wall.001", BakeRole(is_collision=True)),
        ("Wall-colonly.002", BakeRole(is_collision=True)),
        ("Wall-convcolonly", BakeRole(is_collision=True)),
        ("Wall-col", BakeRole()),
        ("Cusp_Wall", BakeRole()),
        ("Rock_LOD0", BakeRole(lod_group="Rock")),
        ("Rock_lod2.003", BakeRole(lod_group="Rock.003", lod_level=2)),
    ],
)
def test_classify_object_follows_engine_naming(scene, name, expected):
    assert classify_object(add_tiles(name)) == expected


def test_collision_and_cast_only_objects_get_no_lightmap_and_no_finding(scene):
    add_floor(size=1)
    add_primitive("cube").name = "UCX_Floor"
    add_primitive("cube").cubelight_lightmap.cast_only = True
    add_collection_instance(
        "Prop", move_to_collection(add_primitive("cone"))
    ).cubelight_lightmap.cast_only = True
    assert get_finding_codes("uv") == []
    assert list(run_bake(samples=1).instances) == ["Floor"]
