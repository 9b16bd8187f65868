/** Reflection probes, and chrome. */

import * as THREE from "three";
import { BOX_GLSL, computeWorldToBox, selectLowest } from "./transforms.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { Assets } from "./assets.js"
 * @import { ShaderPatch } from "./shader-patch.js"
 */

const ENVIRONMENT_GLSL = /* glsl */ `
struct ClEnvironment { mat4 worldToBox; vec3 origin; bool hasBox; float strength; float maxLod; };

vec3 clSampleEnvironment(samplerCube cube, ClEnvironment environment, vec3 direction, float roughness) {
  return textureLod(cube, direction, environment.maxLod * roughness * (2.0 - roughness)).rgb * environment.strength;
}

vec3 clProjectOnBox(ClEnvironment environment, vec3 position, vec3 direction) {
  if (!environment.hasBox) return direction;
  float exit = max(clIntersectBox(environment.worldToBox, position, direction).y, 0.0);
  return normalize(position + direction * exit - environment.origin);
}
`;

const PROBE_GLSL = /* glsl */ `
uniform samplerCube clProbeCube;
uniform ClEnvironment clProbe;

vec3 clSampleProbe(vec3 position, vec3 normal, vec3 incident, float roughness) {
  vec3 direction = normalize(mix(reflect(incident, normal), normal, pow4(roughness)));
  // A wide lobe has no single intersection with the box.
  direction = mix(clProjectOnBox(clProbe, position, direction), direction, pow2(roughness));
  return clSampleEnvironment(clProbeCube, clProbe, direction, roughness);
}
`;

// A probe has the light of one point. Scaling it to the baked light keeps the sky out of interiors.
const PROBE_LIGHTING_GLSL = /* glsl */ `
  vec3 clProbeIrradiance = clSampleEnvironment(clProbeCube, clProbe, clNormal, 1.0);
  float clProbeGain = min((luminance(clBaked) + 1e-4) / (luminance(clProbeIrradiance) + 1e-4), 4.0);
  radiance += clSampleProbe(clPosition, clNormal, clIncident, material.roughness)
    * mix(1.0, clProbeGain, smoothstep(0.1, 0.4, material.roughness));
  #ifdef USE_CLEARCOAT
    vec3 clCoatNormal = clearcoatNormal * mat3(viewMatrix);
    clearcoatRadiance += clSampleProbe(clPosition, clCoatNormal, clIncident, material.clearcoatRoughness);
  #endif
`;

const CHROME_GLSL = /* glsl */ `
struct ClChrome {
  float amount; vec3 ambient_color; vec3 reflection_color; bool keep_material; float roughness; float fresnel;
};
uniform ClChrome clChrome;
uniform samplerCube clChromeCube;
uniform ClEnvironment clChromeEnvironment;

vec3 clApplyChrome(vec3 lit, vec3 color, vec3 position, vec3 normal, vec3 incident) {
  vec3 direction = clProjectOnBox(clChromeEnvironment, position, reflect(incident, normal));
  vec3 reflection = clSampleEnvironment(clChromeCube, clChromeEnvironment, direction, clChrome.roughness);
  float fresnel = 0.04 + 0.96 * pow(saturate(1.0 - abs(dot(incident, normal))), 5.0);
  vec3 base = clChrome.keep_material ? lit : clChrome.ambient_color * color;
  return mix(base, clChrome.reflection_color * reflection, clChrome.amount * mix(1.0, fresnel, clChrome.fresnel));
}
`;

/**
 * @param {Assets} assets
 * @param {Description.Panorama} panorama
 * @param {Description.Box | null} box
 * @param {number[]} origin
 * @param {boolean} isFiltered
 */
function createEnvironmentUniforms(assets, panorama, box, origin, isFiltered) {
  const cube = assets.getEnvironment(panorama, isFiltered);
  const worldToBox = box ? computeWorldToBox(box) : new THREE.Matrix4();
  const maxLod = isFiltered ? cube.mipmaps.length - 1 : 0;
  return [
    { value: cube },
    { value: { worldToBox, origin, hasBox: !!box, strength: panorama.strength, maxLod } },
  ];
}

/**
 * Return a patch that declares clSampleProbe and adds its specular light. It reads clBaked.
 * @param {Description.ReflectionProbe | undefined} probe Without one, `sky` is reflected.
 * @param {Description.Sky} sky
 * @param {Assets} assets
 * @returns {ShaderPatch}
 */
export function createProbePatch(probe, sky, assets) {
  const [clProbeCube, clProbe] = createEnvironmentUniforms(
    assets,
    probe?.panorama ?? sky.lighting,
    probe?.is_interior ? probe.box : null,
    probe?.position ?? [0, 0, 0],
    !!probe || !sky.color || sky.lighting.file !== sky.background.file,
  );
  return {
    declarations: [BOX_GLSL, ENVIRONMENT_GLSL, PROBE_GLSL],
    uniforms: { clProbeCube, clProbe },
    lighting: PROBE_LIGHTING_GLSL,
  };
}

/**
 * @param {Description.Chrome} chrome
 * @param {Assets} assets
 * @returns {ShaderPatch}
 */
export function createChromePatch(chrome, assets) {
  const { panorama, box, origin } = chrome;
  const [clChromeCube, clChromeEnvironment] = createEnvironmentUniforms(
    assets,
    panorama,
    box,
    origin,
    chrome.roughness > 0,
  );
  return {
    declarations: [BOX_GLSL, ENVIRONMENT_GLSL, CHROME_GLSL],
    uniforms: { clChrome: { value: chrome }, clChromeCube, clChromeEnvironment },
    surface: /* glsl */ `
      outgoingLight = clApplyChrome(outgoingLight, diffuseColor.rgb, clPosition, clNormal, clRay.direction);`,
  };
}

/**
 * Return the index of the smallest probe whose box contains `position`, or else of the nearest.
 * @param {Description.ReflectionProbe[]} probes
 * @param {THREE.Vector3} position
 */
export function findProbe(probes, position) {
  const containing = probes.filter(({ box }) =>
    [...position.clone().applyMatrix4(computeWorldToBox(box))].every((value) => Math.abs(value) <= 1),
  );
  const [probe] = containing.length
    ? selectLowest(containing, 1, ({ box: { size } }) => size[0] * size[1] * size[2])
    : selectLowest(probes, 1, (other) => position.distanceToSquared(new THREE.Vector3(...other.position)));
  return probes.indexOf(probe);
}
