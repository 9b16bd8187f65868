/** Applies the scene's fog and its fog volumes to surfaces and to the sky. */

import * as THREE from "three";
import { getFogGlsl } from "./fog.js";
import { createFogVolumeValue, getFogVolumeGlsl } from "./fog-volumes.js";
import { NOISE_GLSL } from "./noise.js";
import { BOX_GLSL, selectLowest, toMatrix } from "./transforms.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { ShaderPatch } from "./shader-patch.js"
 */

const MAX_FOG_VOLUME_COUNT = 8;

/** The state of the current render pass, as uniforms. */
export class PassState {
  /** In seconds. */
  clTime = { value: 0 };
  /** In the pass of a mirror: its plane. The mirror applies the fog in front of it. Otherwise zeros. */
  clPassPlane = { value: new THREE.Vector4(0, 0, 0, 0) };
  /** The index of refraction behind that plane, in a refraction pass. Otherwise 1. */
  clPassIor = { value: 1 };
  /** The position of the camera, which is not reflected in the pass of a mirror. */
  clViewpoint = { value: new THREE.Vector3() };
}

export const PASS_GLSL = /* glsl */ `
uniform float clTime, clPassIor;
uniform vec4 clPassPlane;
uniform vec3 clViewpoint;

bool clIsMirrorPass() {
  return clPassPlane.xyz != vec3(0.0);
}

float clGetSegmentStart(ClRay ray) {
  if (!clIsMirrorPass()) return 0.0;
  return clamp(-dot(clPassPlane, vec4(ray.origin, 1.0)) / dot(clPassPlane.xyz, ray.direction), 0.0, ray.length);
}
`;

const SCENE_FOG_GLSL = /* glsl */ `
  vec4 clFogValue = clComputeFog(clRay, clGetSegmentStart(clRay));
  clSource = mix(clSource, clFogValue.rgb * saturate(1.0 - clFoggedTransmittance), clFogValue.a);
  clTransmittance = mix(clTransmittance, clFoggedTransmittance, clFogValue.a);
`;

// The destination already has the volumes in front of this surface.
const VOLUME_FOG_GLSL = /* glsl */ `
  vec4 clVolumeValue = clIntegrateFogVolumes(clRay, clGetSegmentStart(clRay));
  clSource = clSource * clVolumeValue.a + clVolumeValue.rgb * (1.0 - clTransmittance);
`;

export class Atmosphere {
  #volumes;
  /** @type {THREE.IUniform} */
  #selection = { value: [] };
  /** @type {ShaderPatch} */
  #sharedPatch;

  /**
   * @param {Description.Level} description
   * @param {PassState} passState
   * @param {ShaderPatch} lightVolumePatch
   */
  constructor({ fog, fog_volumes }, passState, lightVolumePatch) {
    this.#volumes = fog_volumes.map((volume) => ({
      value: createFogVolumeValue(volume),
      bounds: new THREE.Sphere(undefined, 1).applyMatrix4(toMatrix(volume.matrix)),
    }));
    const volumeGlsl = getFogVolumeGlsl(fog_volumes, Math.min(fog_volumes.length, MAX_FOG_VOLUME_COUNT));
    const dependencies = [...(lightVolumePatch.declarations ?? []), PASS_GLSL, BOX_GLSL, NOISE_GLSL];
    this.#sharedPatch = {
      declarations: [...dependencies, getFogGlsl(fog), volumeGlsl],
      uniforms: {
        ...lightVolumePatch.uniforms,
        ...passState,
        clFog: { value: fog },
        clFogVolumes: this.#selection,
      },
    };
  }

  /**
   * Return a patch that applies fog to clSource and clTransmittance, and declares the fog functions.
   * @param {boolean} isFogged Whether the scene's fog applies. Fog volumes always do.
   * @returns {ShaderPatch}
   */
  createPatch(isFogged) {
    return { ...this.#sharedPatch, output: (isFogged ? SCENE_FOG_GLSL : "") + VOLUME_FOG_GLSL };
  }

  /** @param {THREE.Vector3} viewpoint The volumes that are nearest to it are selected. */
  update(viewpoint) {
    const nearest = selectLowest(this.#volumes, MAX_FOG_VOLUME_COUNT, ({ bounds }) =>
      bounds.distanceToPoint(viewpoint),
    );
    this.#selection.value = nearest.map(({ value }) => value);
  }
}
