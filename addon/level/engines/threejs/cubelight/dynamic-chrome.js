/** Captures the surroundings of dynamic chrome again, as they change. */

import * as THREE from "three";
import { getPosition, hideMeshes } from "./transforms.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { ShaderPatch } from "./shader-patch.js"
 */

export class DynamicChrome {
  /** @type {THREE.WebGLCubeRenderTarget | null} */
  #filtered = null;
  #target;
  #chrome;
  #uniforms;
  #anchor;
  #meshes;

  /**
   * @param {Description.Chrome} chrome
   * @param {ShaderPatch} patch Its reflection is replaced by each capture.
   * @param {THREE.Object3D} anchor The position of the capture.
   * @param {THREE.Mesh[]} meshes They are hidden in the capture.
   */
  constructor(chrome, patch, anchor, meshes) {
    const size = THREE.MathUtils.ceilPowerOfTwo(Math.max(chrome.panorama.width / 4, 1));
    this.#target = new THREE.WebGLCubeRenderTarget(size, { type: THREE.HalfFloatType });
    this.#chrome = chrome;
    this.#uniforms = /** @type {Record<string, THREE.IUniform>} */ (patch.uniforms);
    this.#anchor = anchor;
    this.#meshes = meshes;
  }

  /**
   * @param {THREE.WebGLRenderer} renderer
   * @param {THREE.Scene} scene
   * @param {THREE.PMREMGenerator} generator
   * @param {number} far
   */
  capture(renderer, scene, generator, far) {
    const target = this.#target;
    const camera = new THREE.CubeCamera(0.01, far, target);
    camera.position.copy(getPosition(this.#anchor));
    const restoreMeshes = hideMeshes(this.#meshes);
    camera.update(renderer, scene);
    restoreMeshes();
    if (this.#chrome.roughness) this.#filtered = generator.fromCubemap(target.texture, this.#filtered);
    const cube = (this.#filtered ?? target).texture;
    this.#uniforms.clChromeCube.value = cube;
    const maxLod = Math.max(cube.mipmaps.length - 1, 0);
    Object.assign(this.#uniforms.clChromeEnvironment.value, { origin: camera.position, strength: 1, maxLod });
  }

  dispose() {
    this.#target.dispose();
    this.#filtered?.dispose();
  }
}
