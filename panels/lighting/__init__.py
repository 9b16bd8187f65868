"""The Lighting section: the bake and its results, its settings, and the checklist."""

from ...addon.blender.registration import Registration
from . import active_object, bake, check, density, light_volume, results

REGISTRATION = Registration(
    classes=[
        bake.CUBELIGHT_PT_lighting,
        results.CUBELIGHT_PT_lighting_results,
        check.CUBELIGHT_PT_check_set_up,
        check.CUBELIGHT_UL_findings,
        check.CUBELIGHT_PT_check,
        active_object.CUBELIGHT_PT_lightmap_object,
        density.CUBELIGHT_UL_density,
        density.CUBELIGHT_PT_lightmap_density,
        *light_volume.CLASSES,
        bake.CUBELIGHT_PT_lightmap_settings,
    ],
    menus=[("CUBELIGHT_MT_add", light_volume.draw_add_menu)],
)
