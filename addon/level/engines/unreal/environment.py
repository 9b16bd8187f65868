"""The sky, the display transform, and the settings that baked lighting needs."""

import math

import numpy as np

from ...description import Display, Level
from . import hlsl
from .fog import SKY_RADIUS
from .graph import Graph, GraphLibrary
from .plan import Actor, Plan, Value, encode_asset, encode_enum, encode_struct
from .space import Transform, convert_direction, convert_position
from .textures import TextureLibrary

_UNLIT = encode_enum("MaterialShadingModel", "MSM_UNLIT")
#: Unreal's effects that Blender's picture does not have.
_DISABLED_EFFECTS = (
    *("bloom_intensity", "vignette_intensity", "motion_blur_amount", "ambient_occlusion_intensity"),
    *("tone_curve_amount", "expand_gamut", "blue_correction"),
)


def add_sky(plan: Plan, level: Level, graphs: GraphLibrary, textures: TextureLibrary) -> None:
    graph, cube, fog = Graph(), level.sky.cube, level.fog
    to_camera = graph.add_expression("CameraVectorWS")
    if cube:
        position, center = graph.add_expression("WorldPosition"), convert_position(cube.center)
        ray = graph.add_code("Ray", 3, "Position - SkyCenter", Position=position, SkyCenter=center)
        transform = Transform(center, (0.0, 0.0, -math.degrees(cube.rotation)), convert_direction(cube.size))
    else:
        ray = graph.add_code("Ray", 3, "-ToCamera", ToCamera=to_camera)
        transform = Transform(scale=(2 * SKY_RADIUS,) * 3)
    texture = graph.add_texture("Cubemap", textures.get_cubemap(level.sky.background, False), "LINEAR_COLOR")
    color = graph.add_code("Sky", 3, hlsl.SKY, Cube=texture, Ray=ray)
    if fog and fog.kind != "HEIGHT" and fog.affects_sky:
        horizon = max(math.sin(fog.horizon), 1e-6)
        color = graph.add_code(
            "Fog", 3, hlsl.SKY_FOG, Sky=color, ToCamera=to_camera, FogColor=fog.color, FogHorizon=horizon
        )
    graph.properties |= {"shading_model": _UNLIT, "two_sided": True}
    graph.outputs["MP_EMISSIVE_COLOR"] = color
    mesh_properties = {
        # The engine's basic shapes are one meter wide.
        "static_mesh": encode_asset(f"/Engine/BasicShapes/{'Cube' if cube else 'Sphere'}"),
        "override_materials": [encode_asset(graphs.add_instance(graph, "Sky", "Sky"))],
        "cast_shadow": False,
    }
    light_properties = {
        "source_type": encode_enum("SkyLightSourceType", "SLS_SPECIFIED_CUBEMAP"),
        "cubemap": encode_asset(textures.get_cubemap(level.sky.lighting, False)),
        "lower_hemisphere_is_black": False,
        # The atlases and light volumes have the sky's light already.
        "affects_world": not (level.atlases or level.light_volumes),
    }
    plan.actors += [
        Actor(
            "StaticMeshActor",
            "Sky",
            "Environment",
            transform,
            component_class="StaticMeshComponent",
            component_properties=mesh_properties,
            mobility="MOVABLE",  # Unreal's bake then ignores it.
            collision_profile="NoCollision",
        ),
        Actor(
            "SkyLight",
            "Sky Light",
            "Environment",
            component_class="SkyLightComponent",
            component_properties=light_properties,
            mobility="STATIC" if plan.unreal_bake else "MOVABLE",
        ),
    ]


def add_post_process_volume(
    plan: Plan, display: Display, graphs: GraphLibrary, textures: TextureLibrary
) -> None:
    """Fix the exposure so that a radiance of 1 is white, and turn Lumen off."""
    is_plain_srgb = (display.view_transform, display.look, display.gamma, display.has_curves) == (
        ("Standard", "None", 1, False)
    )
    overrides: dict[str, Value] = {
        "auto_exposure_method": encode_enum("AutoExposureMethod", "AEM_MANUAL"),
        "auto_exposure_apply_physical_camera_exposure": False,
        "auto_exposure_bias": display.exposure if is_plain_srgb else 0.0,  # The LUT includes the exposure.
        "dynamic_global_illumination_method": encode_enum("DynamicGlobalIlluminationMethod", "NONE"),
        "reflection_method": encode_enum("ReflectionMethod", "SCREEN_SPACE"),
        "local_exposure_highlight_contrast_scale": 1.0,
        "local_exposure_shadow_contrast_scale": 1.0,
        **dict.fromkeys(_DISABLED_EFFECTS, 0.0),
    }
    settings = overrides | {f"override_{name}": True for name in overrides}
    if not is_plain_srgb:
        material = graphs.add_instance(
            _build_display_graph(display, textures), "ViewTransform", "ViewTransform"
        )
        blendable = encode_struct("WeightedBlendable", weight=1.0, object=encode_asset(material))
        settings["weighted_blendables"] = encode_struct("WeightedBlendables", array=[blendable])
    properties = {"unbound": True, "settings": encode_struct("PostProcessSettings", **settings)}
    plan.actors.append(Actor("PostProcessVolume", "Post Process", "Environment", properties=properties))


def add_lighting_settings(plan: Plan, level: Level) -> None:
    plan.project_settings = {
        "r.AllowStaticLighting": 1,
        "r.DynamicGlobalIlluminationMethod": 0,
        "r.ReflectionMethod": 2,
        **({"r.AllowGlobalClipPlane": 1} if level.mirrors else {}),
        **({"r.LocalFogVolume.GlobalStartDistance": 0} if level.fog_volumes else {}),
    }
    # With atlases, a lighting build would add a second set of bounces to them.
    plan.world_settings = {"force_no_precomputed_lighting": not plan.unreal_bake}
    if plan.unreal_bake:
        minimum, maximum = np.array([level.bounds.minimum, level.bounds.maximum])
        # The volume's brush is a cube of two meters.
        transform = Transform(
            convert_position((minimum + maximum) / 2), scale=convert_direction((maximum - minimum) / 2 + 1)
        )
        plan.actors.append(
            Actor("LightmassImportanceVolume", "Lightmass Importance", "Environment", transform)
        )
        bounces = dict.fromkeys(("num_indirect_lighting_bounces", "num_sky_lighting_bounces"), 4)
        plan.world_settings["lightmass_settings"] = encode_struct("LightmassWorldInfoSettings", **bounces)


def _build_display_graph(display: Display, textures: TextureLibrary) -> Graph:
    graph = Graph()
    graph.properties |= {
        "material_domain": encode_enum("MaterialDomain", "MD_POST_PROCESS"),
        "blendable_location": encode_enum("BlendableLocation", "BL_REPLACING_TONEMAPPER"),
    }
    scene_color = encode_enum("SceneTextureId", "PPI_POST_PROCESS_INPUT0")
    graph.outputs["MP_EMISSIVE_COLOR"] = graph.add_code(
        "View transform",
        3,
        hlsl.DISPLAY_TRANSFORM,
        Scene=graph.add_expression("SceneTexture", scene_texture_id=scene_color),
        Lut=graph.add_texture(
            "Lut", textures.get_lookup_table(display.lut_file, "ViewTransform"), "LINEAR_COLOR"
        ),
        Size=display.lut_size,
        Toe=display.lut_toe,
        Stops=display.lut_stops,
    )
    return graph
