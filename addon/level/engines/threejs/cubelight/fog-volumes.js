/** Fog volumes, integrated along the view ray of each fragment. */

import { toMatrix } from "./transforms.js";

/** @import * as Description from "./description.d.ts" */

/** @param {Description.FogVolume} volume */
export function createFogVolumeValue(volume) {
  const isUniform = !(volume.softness || volume.height_falloff || volume.noise || volume.lit);
  const worldToBox = toMatrix(volume.matrix).invert();
  return { ...volume, worldToBox, isSphere: volume.shape === "SPHERE", stepCount: isUniform ? 2 : 16 };
}

/**
 * Return GLSL for clIntegrateFogVolumes, which returns the light that the volumes add between `segmentStart`
 * and the end of a ray, and their transmittance.
 * @param {Description.FogVolume[]} volumes
 * @param {number} count The length of the uniform array clFogVolumes.
 */
export function getFogVolumeGlsl(volumes, count) {
  const signature = "vec4 clIntegrateFogVolumes(ClRay ray, float segmentStart)";
  if (!count) return `${signature} { return vec4(0.0, 0.0, 0.0, 1.0); }`;
  const noiseGlsl = /* glsl */ `
  if (volume.noise > 0.0) {
    vec3 point = clToBlenderAxes(position - volume.drift * clTime) / volume.noise_size;
    density *= mix(1.0, 2.0 * saturate(4.0 * clComputeNoise(vec4(point, 0.0), 3u) - 1.5), volume.noise);
  }`;
  const lightingGlsl = "color *= mix(vec3(1.0), clSampleLightVolume(position, vec3(0.0)), volume.lit);";
  return /* glsl */ `
struct ClFogVolume {
  mat4 worldToBox; bool isSphere; int stepCount; vec3 color; float density; float lit; float base_height;
  float height_falloff; float softness; float noise; float noise_size; vec3 drift;
};
uniform ClFogVolume clFogVolumes[${count}];

vec2 clIntersectFogVolume(ClFogVolume volume, ClRay ray) {
  if (!volume.isSphere) return clIntersectBox(volume.worldToBox, ray.origin, ray.direction);
  vec3 start = (volume.worldToBox * vec4(ray.origin, 1.0)).xyz, slope = mat3(volume.worldToBox) * ray.direction;
  float middle = -dot(start, slope) / dot(slope, slope);
  vec3 closest = start + slope * middle;
  return middle + vec2(-1.0, 1.0) * sqrt(max(1.0 - dot(closest, closest), 0.0) / dot(slope, slope));
}

float clComputeExtinction(ClFogVolume volume, vec3 position) {
  float density = volume.density * exp2(-volume.height_falloff * max(position.y - volume.base_height, 0.0));
  if (volume.softness > 0.0) {
    vec3 local = abs((volume.worldToBox * vec4(position, 1.0)).xyz);
    vec3 falloffs = smoothstep(0.0, volume.softness, 1.0 - (volume.isSphere ? vec3(length(local)) : local));
    density *= volume.isSphere ? falloffs.x : falloffs.x * falloffs.y * falloffs.z;
  }
  ${volumes.some(({ noise }) => noise) ? noiseGlsl : ""}
  return density;
}

${signature} {
  vec2 spans[${count}];
  // For each volume alone: its light, and its optical depth.
  vec4 integrals[${count}];
  for (int index = 0; index < ${count}; index++) {
    ClFogVolume volume = clFogVolumes[index];
    vec2 span = clamp(clIntersectFogVolume(volume, ray), segmentStart, ray.length);
    float stepLength = (span.y - span.x) / float(volume.stepCount);
    vec4 integral = vec4(0.0);
    for (int stepIndex = 0; stepIndex < volume.stepCount && stepLength > 0.0; stepIndex++) {
      ClRay partial = ClRay(ray.origin, ray.direction, span.x + (float(stepIndex) + 0.5) * stepLength);
      vec3 position = ray.origin + ray.direction * partial.length, color = volume.color;
      ${volumes.some(({ lit }) => lit) ? lightingGlsl : ""}
      vec4 fog = clComputeFog(partial, segmentStart);
      float depth = clComputeExtinction(volume, position) * stepLength;
      integral += vec4(mix(color, fog.rgb, fog.a) * exp(-integral.a) * (1.0 - exp(-depth)), depth);
    }
    spans[index] = span;
    integrals[index] = integral;
  }
  // Each volume is attenuated by the parts of the others that are in front of it, so they need no sorting.
  vec4 sum = vec4(0.0);
  float totalDepth = 0.0;
  for (int index = 0; index < ${count}; index++) {
    float middle = (spans[index].x + spans[index].y) * 0.5, depthInFront = 0.0;
    for (int other = 0; other < ${count}; other++) {
      float fraction = saturate((middle - spans[other].x) / max(spans[other].y - spans[other].x, 1e-6));
      if (other != index) depthInFront += integrals[other].a * fraction;
    }
    sum += vec4(integrals[index].rgb, 1.0 - exp(-integrals[index].a)) * exp(-min(depthInFront, 40.0));
    totalDepth += integrals[index].a;
  }
  return vec4(sum.rgb / max(sum.a, 1e-30) * (1.0 - exp(-totalDepth)), exp(-totalDepth));
}
`;
}
