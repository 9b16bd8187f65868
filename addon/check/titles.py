"""Plain titles for finding codes, and the checklist that Set Up for Baked Lighting works through."""

from ..core.finding_codes import FindingCode
from .findings import UV_CODES

FINDING_TITLES = {
    FindingCode.UV_MISSING: "No lightmap UVs",
    FindingCode.UV_OVERLAP: "Overlapping UVs",
    FindingCode.UV_OUT_OF_RANGE: "UVs outside 0 to 1",
    FindingCode.UV_DEGENERATE: "Faces without UV area",
    FindingCode.UV_PADDING: "UV islands too close",
    FindingCode.NORMALS_FLIPPED: "Flipped faces",
    FindingCode.DENSITY_LOW: "Density too low",
    FindingCode.DENSITY_HIGH: "Density too high",
    FindingCode.NO_LIGHT: "No light",
    FindingCode.TEXTURE_MISSING: "Missing texture",
    FindingCode.LIBRARY_MISSING: "Missing library",
    FindingCode.NOT_CHECKED: "Scene not checked",
    FindingCode.LIGHTS_MOVABLE: "All lights are movable",
    FindingCode.NOTHING_STATIC: "No static objects",
    FindingCode.CYCLES_DISABLED: "Cycles is disabled",
    FindingCode.REALTIME_GI: "Real-time GI is on",
    FindingCode.LAYER_OVERRIDE: "View layer override",
    FindingCode.NO_BOUNCES: "No light bounces",
    FindingCode.FLOOR_UNLIT: "Floor has no lightmap",
}
#: Each item passes if the report has none of its codes.
SET_UP_CHECKLIST: dict[str, tuple[FindingCode, ...]] = {
    "Static lights and objects": (
        FindingCode.LIGHTS_MOVABLE,
        FindingCode.NOTHING_STATIC,
        FindingCode.NO_LIGHT,
    ),
    "Cycles is enabled": (FindingCode.CYCLES_DISABLED,),
    "Real-time GI is off": (FindingCode.REALTIME_GI,),
    "No view layer override": (FindingCode.LAYER_OVERRIDE,),
    "Light bounces are on": (FindingCode.NO_BOUNCES,),
    "Floor receives baked light": (FindingCode.FLOOR_UNLIT,),
    "Lightmap UVs are valid": UV_CODES,
}
