"""The panels, undo and the depsgraph handlers in the GUI."""

import bpy

from support.window import run_gui_test


def run_fog_session(window):
    from cubelight.addon.fog import fog
    from cubelight.shaders.graph.layers import get_layers

    def is_fogged(material):
        return len(get_layers(material.node_tree, "fog")) == 1

    yield from window.open_sidebar(
        expanded_prefixes=("CUBELIGHT_PT_fog", "CUBELIGHT_PT_blend", "CUBELIGHT_PT_phong")
    )
    window.invoke_operator("cubelight.add_fog")
    assert window.view_area.spaces.active.shading.type == "MATERIAL"
    window.set_wireframe_shading()
    for kind in fog.KINDS:
        bpy.context.scene.cubelight_fog_kind = kind
        yield from window.redraw_areas()
    window.invoke_operator("mesh.primitive_cone_add")
    yield from window.wait_until(lambda: bpy.context.object.active_material, 10)
    assert is_fogged(bpy.context.object.active_material)
    for operator in ("add_phong", "set_blend", "add_fog_volume", "remove_fog"):
        window.invoke_operator(f"cubelight.{operator}")
        yield from window.redraw_areas()
    assert not is_fogged(bpy.data.materials["Material"])
    yield from window.press_keys("ctrl+z")
    yield from window.wait_until(lambda: fog.find_controls_group(bpy.context.scene), 10)
    assert is_fogged(bpy.data.materials["Material"])
    yield from window.press_keys("ctrl+shift+z")
    yield from window.wait_until(lambda: not fog.find_controls_group(bpy.context.scene), 10)
    assert not is_fogged(bpy.data.materials["Material"])


def test_panels_draw_and_undo_works(tmp_path):
    run_gui_test(run_fog_session, tmp_path)
