/** The shading of a planar mirror, as docs/mirror.md defines it. */

/** @import * as Description from "./description.d.ts" */

export const MIRROR_GLSL = /* glsl */ `
struct ClMirror {
  float strength; vec3 tint; float blur; float fresnel; float ior; float refraction; float distortion;
  float distortion_scale; float ripple_speed; bool reflects_sky; float fade;
};
uniform ClMirror clMirror;
uniform ClPlanarView clReflection, clRefraction;
uniform sampler2D clReflectionColors, clReflectionDepths, clRefractionColors, clRefractionDepths, clDistortionMap;
uniform vec3 clMirrorNormal;
uniform bool clMirrorIsRendered;
in vec2 clMirrorUv;

float clComputeFresnel(float cosine, float ior) {
  float g = sqrt(max(ior * ior - 1.0 + cosine * cosine, 1e-12));
  float ratio = (cosine * (g + cosine) - 1.0) / (cosine * (g - cosine) + 1.0);
  return 0.5 * pow2((g - cosine) / (g + cosine)) * (1.0 + ratio * ratio);
}

// The gradient of "value" along the surface, per meter.
vec3 clComputeGradient(float value, vec3 position, vec3 normal) {
  vec3 right = dFdx(position), up = dFdy(position);
  return (dFdx(value) * cross(up, normal) + dFdy(value) * cross(normal, right)) / dot(right, cross(up, normal));
}

// White is 1 cm above black.
vec3 clApplyBump(vec3 color, vec3 position, vec3 normal) {
  return normalize(normal - 0.01 * clComputeGradient(luminance(color), position, normal));
}

vec3 clApplyNormalMap(vec3 texel, vec3 position, vec3 normal) {
  vec3 tangent = normalize(clComputeGradient(clMirrorUv.x, position, normal));
  vec3 bitangent = -normalize(clComputeGradient(clMirrorUv.y, position, normal));
  return normalize(mat3(tangent, bitangent, normal) * (texel * 2.0 - 1.0));
}

vec3 clApplyRipples(vec3 position, vec3 normal) {
  vec4 point = vec4(clToBlenderAxes(position) * clMirror.distortion_scale, clTime * clMirror.ripple_speed);
  vec3 slope = (clComputeColorNoise(point) - 0.5).xzy * vec3(1.0, 1.0, -1.0);
  return normal + slope - normal * dot(slope, normal);
}
`;

// Blender's v is 1 − glTF's, and the image repeats from there.
const DISTORTION_TEXEL =
  "texture(clDistortionMap, (clMirrorUv - vec2(0.0, 1.0)) * clMirror.distortion_scale).rgb";
const TEXTURE_BUMP = "clApplyBump(diffuseColor.rgb, clPosition, clSmoothNormal)";
const DISTORTED_NORMALS = {
  SURFACE: `\n#ifdef USE_NORMALMAP\nclNormal\n#else\n${TEXTURE_BUMP}\n#endif\n`,
  TEXTURE: TEXTURE_BUMP,
  BUMP_MAP: `clApplyBump(${DISTORTION_TEXEL}, clPosition, clSmoothNormal)`,
  NORMAL_MAP: `clApplyNormalMap(${DISTORTION_TEXEL}, clPosition, clSmoothNormal)`,
  RIPPLES: "clApplyRipples(clPosition, clSmoothNormal)",
};
/** For each blend mode: the factor of the reflection, and whether the reflection covers the surface. */
const BLEND_MODES = {
  MIX: { gain: "vec3(1.0)", isCovering: true },
  ADD: { gain: "vec3(1.0)", isCovering: false },
  MULTIPLY: { gain: "diffuseColor.rgb", isCovering: true },
  SCREEN: { gain: "max(1.0 - diffuseColor.rgb, 0.0)", isCovering: false },
};

const REFRACTION_GLSL = /* glsl */ `
      vec3 refracted = refract(clRay.direction, bumped, 1.0 / clMirror.ior);
      vec4 behind = clTraceView(clRefraction, clRefractionColors, clRefractionDepths, clPosition, refracted,
        clMirrorNormal, spread * 0.5 * (1.0 - 1.0 / clMirror.ior));
      outgoingLight = mix(outgoingLight, behind.rgb, clMirror.refraction);`;

/**
 * Return the GLSL that modifies `outgoingLight`.
 * @param {Description.Mirror} mirror
 */
export function createMirrorSurfaceGlsl({
  blend,
  distortion,
  distortion_file,
  distortion_source,
  refraction,
}) {
  const { gain, isCovering } = BLEND_MODES[blend];
  const isDistorted = distortion && (distortion_file || !distortion_source.endsWith("_MAP"));
  return /* glsl */ `
  vec3 clBumpedNormal = ${isDistorted ? DISTORTED_NORMALS[distortion_source] : "clSmoothNormal"};
  if (dot(clRay.direction, clMirrorNormal) < 0.0) {
    vec3 bumped = normalize(clMirrorNormal + (clBumpedNormal - clSmoothNormal) * clMirror.distortion);
    float spread = 2.0 * pow2(clMirror.blur), coverage = 1.0;
    vec3 reflection;
    if (!clMirrorIsRendered) {
      reflection = clSampleProbe(clPosition, bumped, clRay.direction, clMirror.blur);
    } else {
      vec3 direction = reflect(clRay.direction, bumped);
      direction -= 2.0 * min(dot(direction, clMirrorNormal), 0.0) * clMirrorNormal;
      vec4 hit = clTraceView(clReflection, clReflectionColors, clReflectionDepths, clPosition, direction,
        clMirrorNormal, spread);
      reflection = hit.rgb;
      if (hit.a == 1e4) coverage = float(clMirror.reflects_sky);
      else if (clMirror.fade > 0.0) coverage = saturate(1.0 - hit.a / clMirror.fade);
      ${refraction ? REFRACTION_GLSL : ""}
    }
    float fresnel = clComputeFresnel(abs(dot(clRay.direction, bumped)), clMirror.ior);
    float amount = coverage * clMirror.strength * mix(1.0, fresnel, clMirror.fresnel);
    outgoingLight *= ${isCovering ? "1.0 - amount" : "1.0"};
    outgoingLight += amount * clMirror.tint * ${gain} * reflection;
  }`;
}
