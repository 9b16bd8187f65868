/** The formulas of docs/fog.md, in linear light and by radial distance. */

/** @import * as Description from "./description.d.ts" */

const PARAMETERS_GLSL = /* glsl */ `
struct ClFog {
  vec3 color; float start; float range; float density; float height; float height_falloff; float max_opacity;
  float cutoff_distance; float second_density; float second_height_falloff; float second_height_offset;
  vec3 directional_color; float directional_exponent; float directional_start; vec3 to_sun;
  bool affects_sky; float horizon;
};
uniform ClFog clFog;
`;

const LINEAR_GLSL = /* glsl */ `
vec4 clComputeFog(ClRay ray, float segmentStart) {
  float start = max(clFog.start, segmentStart), end = clFog.start + max(clFog.range, 1e-3);
  return vec4(clFog.color, end > start ? saturate((ray.length - start) / (end - start)) : 0.0);
}
`;

/** @param {string} power The GLSL function that is applied to the optical depth, or "". */
const createExponentialGlsl = (power) => /* glsl */ `
vec4 clComputeFog(ClRay ray, float segmentStart) {
  vec2 depths = max(vec2(segmentStart, ray.length) - clFog.start, 0.0) * clFog.density;
  return vec4(clFog.color, 1.0 - exp(min(${power}(depths.x) - ${power}(depths.y), 0.0)));
}
`;

const HORIZON_GLSL = /* glsl */ `
vec4 clComputeSkyFog(ClRay ray) {
  return vec4(clFog.color, 1.0 - smoothstep(0.0, max(sin(clFog.horizon), 1e-4), ray.direction.y));
}
`;

// Unreal's densities and falloffs are per 10 m.
const HEIGHT_GLSL = /* glsl */ `
float clComputeMeanDensity(float density, float falloff, float startHeight, float heightDelta) {
  float delta = heightDelta * falloff * 0.1, exponent = -startHeight * falloff * 0.1;
  float first = exp2(min(exponent, 60.0)), last = exp2(min(exponent - delta, 60.0));
  return density * (abs(delta) > 0.01 ? (first - last) / delta : first * (0.693147 - delta * 0.240227));
}

vec4 clComputeFog(ClRay ray, float segmentStart) {
  float start = max(clFog.start, segmentStart), fogged = max(ray.length - start, 0.0);
  float height = ray.origin.y + ray.direction.y * start - clFog.height, delta = ray.direction.y * fogged;
  float secondHeight = height - clFog.second_height_offset;
  float depthPerMeter = 0.1 * (clComputeMeanDensity(clFog.density, clFog.height_falloff, height, delta)
    + clComputeMeanDensity(clFog.second_density, clFog.second_height_falloff, secondHeight, delta));
  vec2 lengths = vec2(fogged, max(fogged - max(clFog.directional_start - segmentStart, 0.0), 0.0));
  vec2 opacities = 1.0 - exp2(-min(depthPerMeter * lengths, 60.0));
  float amount = min(opacities.x, clFog.max_opacity);
  if (amount <= 0.0 || (clFog.cutoff_distance > 0.0 && ray.length > clFog.cutoff_distance)) return vec4(0.0);
  float phase = pow(max(dot(ray.direction, clFog.to_sun), 1e-30), clFog.directional_exponent);
  return vec4(clFog.color + clFog.directional_color * phase * opacities.y / amount, amount);
}

vec4 clComputeSkyFog(ClRay ray) {
  return clComputeFog(ray, 0.0);
}
`;

const NO_FOG_GLSL = /* glsl */ `
vec4 clComputeFog(ClRay ray, float segmentStart) { return vec4(0.0); }
vec4 clComputeSkyFog(ClRay ray) { return vec4(0.0); }
`;

const FORMULAS = {
  DISTANCE: LINEAR_GLSL + HORIZON_GLSL,
  EXPONENTIAL: createExponentialGlsl("") + HORIZON_GLSL,
  EXPONENTIAL_SQUARED: createExponentialGlsl("pow2") + HORIZON_GLSL,
  HEIGHT: HEIGHT_GLSL,
};

/**
 * Return GLSL that reads the uniform clFog. Its clComputeFog returns the color and the amount of fog between
 * `segmentStart` and the end of a ray, and clComputeSkyFog those of the sky.
 * @param {Description.Fog | null} fog
 */
export function getFogGlsl(fog) {
  return fog ? PARAMETERS_GLSL + FORMULAS[fog.kind] : NO_FOG_GLSL;
}
