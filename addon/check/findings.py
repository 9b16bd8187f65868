"""Result types of the checklist. Importable without Blender."""

from dataclasses import dataclass, field

from ..core.finding_codes import FindingCode, Severity
from ..jobs import Result
from .density import DensityStats

UV_CODES = (
    FindingCode.UV_MISSING,
    FindingCode.UV_OVERLAP,
    FindingCode.UV_OUT_OF_RANGE,
    FindingCode.UV_DEGENERATE,
    FindingCode.UV_PADDING,
)
DENSITY_CODES = (FindingCode.DENSITY_LOW, FindingCode.DENSITY_HIGH)
#: Findings that `fix_scene_settings` can fix.
SETTING_CODES = (
    FindingCode.REALTIME_GI,
    FindingCode.NO_BOUNCES,
    FindingCode.LAYER_OVERRIDE,
    FindingCode.LIGHTS_MOVABLE,
    FindingCode.NOTHING_STATIC,
    FindingCode.FLOOR_UNLIT,
)


@dataclass(frozen=True)
class Finding:
    code: FindingCode
    severity: Severity
    #: A `DensityStats.name`, or None for a finding about the scene.
    object: str | None
    message: str
    fix: str
    #: Names of the other objects that have the same finding for the same mesh.
    other_objects: tuple[str, ...] = ()

    def to_json(self) -> dict[str, str | list[str] | None]:
        return {
            "code": self.code.value,
            "severity": self.severity.value,
            "object": self.object,
            "message": self.message,
            "fix": self.fix,
            "other_objects": list(self.other_objects),
        }


@dataclass
class CheckReport(Result):
    objects: list[DensityStats] = field(default_factory=list)
    #: Errors first.
    findings: list[Finding] = field(default_factory=list)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == Severity.ERROR]
