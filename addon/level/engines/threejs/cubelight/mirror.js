/** A planar mirror: one more render of the scene, and another if it refracts. */

import * as THREE from "three";
import { PASS_GLSL } from "./atmosphere.js";
import { createMirrorSurfaceGlsl, MIRROR_GLSL } from "./mirror-shader.js";
import { NOISE_GLSL } from "./noise.js";
import { PLANAR_VIEW_GLSL, PlanarView } from "./planar-view.js";
import { getPosition, getZAxis, hideMeshes, selectLowest } from "./transforms.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { Assets } from "./assets.js"
 * @import { PassState } from "./atmosphere.js"
 * @import { ViewCamera } from "./planar-view.js"
 * @import { ShaderPatch } from "./shader-patch.js"
 * @import { AnchorFactory } from "./transforms.js"
 */

/** @type {ShaderPatch} A surface under water is seen along the refracted ray, which is much less grazing. */
export const REFRACTED_VIEW_PATCH = {
  lighting: /* glsl */ `
    if (clPassIor > 1.0) {
      clIncident = refract(clIncident, clPassPlane.xyz, 1.0 / clPassIor);
      material.dfg = textureLod(dfgLUT, vec2(material.roughness, saturate(-dot(clNormal, clIncident))), 0.0).rg;
    }`,
};

/** Each costs a render of the scene, and a frame buffer. */
const MAX_MIRROR_COUNT = 4;

/**
 * Prepare `mirrors` for a frame, and return those to render: the nearest that `camera` sees.
 * @param {Mirror[]} mirrors
 * @param {ViewCamera} camera
 */
export function selectMirrors(mirrors, camera) {
  for (const mirror of mirrors) mirror.beginFrame();
  const visible = mirrors.filter((mirror) => mirror.isVisibleFrom(camera));
  const selected = selectLowest(visible, MAX_MIRROR_COUNT, (mirror) => mirror.getDistance(camera));
  if (mirrors.length > MAX_MIRROR_COUNT) {
    // three.js allocates a disposed buffer again when it is next used.
    for (const mirror of new Set(mirrors).difference(new Set(selected))) mirror.dispose();
  }
  return selected;
}

export class Mirror {
  /** @type {ShaderPatch} It calls clSampleProbe while its textures are not bound. */
  patch;
  /** In world space. */
  plane = new THREE.Plane();
  /** @type {THREE.Mesh[]} */
  excludedMeshes;
  #reflection;
  #refraction;
  #anchor;
  #meshes;
  #ior;
  #isRendered = { value: false };

  /**
   * @param {Description.Mirror} mirror
   * @param {Assets} assets
   * @param {THREE.Mesh[][]} nodeMeshes
   * @param {AnchorFactory} createAnchor
   */
  constructor(mirror, assets, nodeMeshes, createAnchor) {
    const frame = new THREE.Matrix4()
      .lookAt(new THREE.Vector3(...mirror.normal), new THREE.Vector3(), new THREE.Vector3(...mirror.tangent))
      .setPosition(...mirror.center);
    this.#anchor = createAnchor(mirror.node, frame);
    this.#ior = mirror.ior;
    this.#meshes = nodeMeshes[mirror.node];
    this.excludedMeshes = mirror.excluded_nodes.flatMap((index) => nodeMeshes[index]);
    this.#reflection = new PlanarView(true, mirror.blur > 0);
    this.#refraction = mirror.refraction ? new PlanarView(false, mirror.blur > 0) : null;
    this.patch = {
      vertexDeclarations: "out vec2 clMirrorUv;",
      vertex: "clMirrorUv = uv;",
      declarations: [PASS_GLSL, NOISE_GLSL, PLANAR_VIEW_GLSL, MIRROR_GLSL],
      uniforms: {
        clMirror: { value: mirror },
        clMirrorIsRendered: this.#isRendered,
        clMirrorNormal: { value: this.plane.normal },
        clDistortionMap: { value: mirror.distortion_file && assets.getTexture(mirror.distortion_file) },
        ...getViewUniforms("clReflection", this.#reflection),
        ...getViewUniforms("clRefraction", this.#refraction ?? this.#reflection),
      },
      surface: createMirrorSurfaceGlsl(mirror),
    };
  }

  /** Follow the node, and unbind the textures for the mirror passes. */
  beginFrame() {
    this.plane.setFromNormalAndCoplanarPoint(getZAxis(this.#anchor), getPosition(this.#anchor));
    this.bindTextures(false);
  }

  /** @param {ViewCamera} camera */
  getDistance(camera) {
    return getPosition(this.#anchor).distanceTo(getPosition(camera));
  }

  /** @param {ViewCamera} camera */
  isVisibleFrom(camera) {
    const worldToClip = camera.projectionMatrix.clone().multiply(camera.matrixWorldInverse);
    const frustum = new THREE.Frustum().setFromProjectionMatrix(worldToClip);
    const side =
      camera instanceof THREE.PerspectiveCamera
        ? this.plane.distanceToPoint(getPosition(camera))
        : this.plane.normal.dot(getZAxis(camera));
    return side > 0 && this.#meshes.some((mesh) => frustum.intersectsObject(mesh));
  }

  /**
   * @param {THREE.WebGLRenderer} renderer
   * @param {THREE.Scene} scene
   * @param {ViewCamera} camera
   * @param {{width: number, height: number}} size
   * @param {PassState} passState
   */
  render(renderer, scene, camera, size, { clPassPlane, clPassIor }) {
    const { normal, constant } = this.plane;
    clPassPlane.value.set(normal.x, normal.y, normal.z, constant);
    clPassIor.value = this.#ior;
    this.#refraction?.render(renderer, scene, camera, this.plane, size);
    clPassIor.value = 1;
    const restoreMeshes = hideMeshes(this.excludedMeshes);
    this.#reflection.render(renderer, scene, camera, this.plane, size);
    restoreMeshes();
    clPassPlane.value.setScalar(0);
  }

  /** @param {boolean} isBound Whether the next pass is from the camera that the views were rendered for. */
  bindTextures(isBound) {
    this.#isRendered.value = isBound;
    this.#reflection.bindTextures(isBound);
    this.#refraction?.bindTextures(isBound);
  }

  dispose() {
    this.#reflection.dispose();
    this.#refraction?.dispose();
  }
}

/**
 * @param {string} name
 * @param {PlanarView} view
 */
function getViewUniforms(name, { matrices, colors, depths }) {
  return { [name]: { value: matrices }, [`${name}Colors`]: colors, [`${name}Depths`]: depths };
}
