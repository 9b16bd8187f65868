/**
 * Specular highlights of baked lights. Where the baked light is less than a light alone would give, that light
 * is occluded. A low sun gives too little for that test, so the brightest sun also has a shadow map.
 */

import * as THREE from "three";
import { getPosition, getZAxis, selectLowest, toMatrix } from "./transforms.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { ShaderPatch } from "./shader-patch.js"
 */

const MAX_LIGHT_COUNT = 16;
/** Of the white three.js light that has the sun's shadow map. It is too dim to light anything. */
export const SHADOW_ONLY_INTENSITY = 1e-12;

/** @param {number} lightCount */
const createHighlightGlsl = (lightCount) => /* glsl */ `
// "position" has w = 0 for a sun. "cone" has the cosines at which the light fades in, and 1 for an area light.
struct ClBakedLight { vec4 position; vec3 axis; vec3 color; vec3 cone; float radius; };
uniform ClBakedLight clBakedLights[${lightCount}];
float clSunVisibility = 1.0;

void clRecordSunShadow(IncidentLight light) {
  bool isSun = dot(light.direction, mat3(viewMatrix) * clBakedLights[0].position.xyz) > 0.9999;
  float visibility = light.color.g / ${SHADOW_ONLY_INTENSITY};
  if (isSun && clBakedLights[0].position.w == 0.0 && visibility < 1.01) {
    clSunVisibility = min(clSunVisibility, visibility);
  }
}
#undef RE_Direct
#define RE_Direct(light, a, b, c, d, e, f) clRecordSunShadow(light); RE_Direct_Physical(light, a, b, c, d, e, f)

// Return the highlights, and subtract the lights' diffuse part from "baked".
vec3 clComputeHighlights(vec3 position, vec3 normal, vec3 toCamera, PhysicalMaterial material, inout vec3 baked) {
  vec3 highlights = vec3(0.0), direct = vec3(0.0);
  float alpha = pow2(material.roughness);
  for (int index = 0; index < ${lightCount}; index++) {
    ClBakedLight light = clBakedLights[index];
    vec3 offset = light.position.xyz - position * light.position.w, toLight = normalize(offset);
    float cosine = dot(toLight, light.axis);
    float falloff = smoothstep(light.cone.x, light.cone.y, cosine) * mix(1.0, cosine, light.cone.z);
    vec3 irradiance = light.color * falloff * saturate(dot(normal, toLight));
    irradiance /= dot(offset, offset) + pow2(light.radius) * light.position.w;
    vec3 ratio = (PI * baked + 1e-4) / (irradiance + 1e-6);
    irradiance *= smoothstep(0.4, 0.9, min(min(ratio.r, ratio.g), ratio.b));
    if (index == 0) irradiance *= clSunVisibility;
    // A large light widens the lobe.
    material.roughness = sqrt(min(length(vec2(alpha, 0.35 * light.radius / length(offset))), 1.0));
    highlights += irradiance * BRDF_GGX(toLight, toCamera, normal, material);
    direct += irradiance;
  }
  baked = max(baked - direct * RECIPROCAL_PI, 0.0);
  return highlights * (1.0 + material.specularColorBlended * (1.0 / (material.dfg.x + material.dfg.y) - 1.0));
}
`;

export class Highlights {
  /** @type {ShaderPatch} Leaves only the indirect light in clBaked. */
  patch = {};
  #lights;
  /** @type {THREE.IUniform} */
  #selection = { value: [] };

  /** @param {Description.Light[]} lights */
  constructor(lights) {
    this.#lights = lights.filter((light) => light.is_baked).map(createUniformValue);
    if (!this.#lights.length) return;
    this.patch = {
      declarations: [createHighlightGlsl(Math.min(this.#lights.length, MAX_LIGHT_COUNT))],
      uniforms: { clBakedLights: this.#selection },
      lighting: /* glsl */ `
        reflectedLight.directSpecular +=
          clComputeHighlights(clPosition, clNormal, -clIncident, material, clBaked);`,
    };
  }

  /** @param {THREE.Vector3} viewpoint The lights that are brightest from here are selected. */
  update(viewpoint) {
    this.#selection.value = selectLowest(this.#lights, MAX_LIGHT_COUNT, ({ position, color }) =>
      position.w ? viewpoint.distanceToSquared(position) / (color.length() + 1e-9) : -Math.max(...color),
    );
  }
}

/** @param {Description.Light} light */
function createUniformValue({ type, matrix, color, intensity, radius, size, inner_angle, outer_angle }) {
  const transform = { matrixWorld: toMatrix(matrix) };
  const [position, axis] = [getPosition(transform), getZAxis(transform)];
  const outerCosine = Math.cos(outer_angle);
  const cones = {
    SUN: [-3, -2, 0],
    POINT: [-3, -2, 0],
    SPOT: [outerCosine, Math.max(Math.cos(inner_angle), outerCosine + 1e-4), 0],
    AREA: [outerCosine, outerCosine + 1e-4, 1],
  };
  return {
    position: type === "SUN" ? new THREE.Vector4(...axis, 0) : new THREE.Vector4(...position, 1),
    axis,
    color: new THREE.Vector3(...color).multiplyScalar(intensity),
    cone: cones[type],
    radius: type === "AREA" ? Math.sqrt((size[0] * size[1]) / Math.PI) : radius,
  };
}
