/** Renders what is reflected in a plane, or what is behind it, with depth. */

import * as THREE from "three";
import { createLinearTarget } from "./display.js";

/** @typedef {THREE.PerspectiveCamera | THREE.OrthographicCamera} ViewCamera */

const FLIP_X = new THREE.Matrix4().makeScale(-1, 1, 1);
/** Refracted rays reach beyond the edges of the frame. */
const REFRACTION_ZOOM = new THREE.Matrix4().makeScale(0.75, 0.75, 1);
/** In meters. It keeps the mirror, and surfaces in its plane, out of its own view. */
const CLIP_OFFSET = 1e-3;

export const PLANAR_VIEW_GLSL = /* glsl */ `
struct ClPlanarView { mat4 worldToClip; mat4 clipToWorld; };

vec2 clProjectToView(ClPlanarView view, vec3 position) {
  vec4 clip = view.worldToClip * vec4(position, 1.0);
  return clip.xy / max(clip.w, 1e-6) * 0.5 + 0.5;
}

// The distance from the plane of what "view" shows at "uv". The sky's is 1e4.
float clReadHeight(ClPlanarView view, sampler2D depths, vec2 uv, vec3 position, vec3 planeNormal) {
  float depth = textureLod(depths, uv, 0.0).r;
  vec4 hit = view.clipToWorld * vec4(vec3(uv, depth) * 2.0 - 1.0, 1.0);
  return depth < 1.0 && hit.w > 0.0 ? min(abs(dot(hit.xyz / hit.w - position, planeNormal)), 1e4) : 1e4;
}

// The color along a ray from the plane, and the distance of its hit from the plane. "spread" is in radians.
vec4 clTraceView(
  ClPlanarView view, sampler2D colors, sampler2D depths, vec3 position, vec3 direction, vec3 planeNormal, float spread
) {
  vec3 slope = direction / max(abs(dot(direction, planeNormal)), 1e-3), hit = position;
  vec2 uv = clProjectToView(view, position);
  // Where a solid meets the plane, the next texel shows its clipped interior. Step away from it.
  vec3 awayFromPlane = planeNormal * sign(dot(direction, planeNormal));
  vec2 uvPerMeter = (clProjectToView(view, position + awayFromPlane * 0.01) - uv) * 100.0;
  float margin = min(1.5 / length(uvPerMeter * vec2(textureSize(colors, 0))), 0.2), rayLength;
  float height = clReadHeight(view, depths, uv + uvPerMeter * margin, position, planeNormal);
  if (height < 2.0 * margin) return vec4(textureLod(colors, uv + uvPerMeter * margin, 0.0).rgb, height);
  for (int iteration = 0; iteration < 3; iteration++) {
    height = clReadHeight(view, depths, uv, position, planeNormal);
    // An orthographic view has one sky color, at any offset.
    rayLength = isOrthographic && height == 1e4 ? 0.0 : height * length(slope);
    hit = position + direction * rayLength;
    uv = clProjectToView(view, hit);
  }
  if (spread == 0.0) return vec4(textureLod(colors, uv, 0.0).rgb, height);
  // Blur with GGX quantiles on a golden-angle spiral. The lobe is narrower across the plane of incidence.
  vec3 across = normalize(cross(direction, planeNormal + 1e-4)), along = cross(across, direction);
  vec2 alongUv = clProjectToView(view, hit + along * spread * rayLength) - uv;
  vec2 acrossUv = (clProjectToView(view, hit + across * spread * rayLength) - uv) / length(slope);
  float lod = log2(max(length(acrossUv * vec2(textureSize(colors, 0))), 1.0));
  vec3 sum = vec3(0.0);
  for (float tap = 0.5; tap < 12.0; tap++) {
    float quantile = tap * 0.9 / 12.0, angle = tap * 2.399963;
    vec2 offset = sqrt(quantile / (1.0 - quantile)) * (alongUv * cos(angle) + acrossUv * sin(angle));
    sum += textureLod(colors, uv + offset, lod).rgb;
  }
  return vec4(sum / 12.0, height);
}
`;

export class PlanarView {
  /** The value of a ClPlanarView uniform. */
  matrices = { worldToClip: new THREE.Matrix4(), clipToWorld: new THREE.Matrix4() };
  /** @type {THREE.IUniform<THREE.Texture | null>} */
  colors = { value: null };
  /** @type {THREE.IUniform<THREE.Texture | null>} */
  depths = { value: null };
  #cameras = { perspective: new THREE.PerspectiveCamera(), orthographic: new THREE.OrthographicCamera() };
  #target;
  #isReflected;

  /**
   * @param {boolean} isReflected
   * @param {boolean} isBlurred
   */
  constructor(isReflected, isBlurred) {
    this.#isReflected = isReflected;
    this.#target = createLinearTarget({
      depthTexture: new THREE.DepthTexture(1, 1),
      generateMipmaps: isBlurred,
      minFilter: isBlurred ? THREE.LinearMipmapLinearFilter : THREE.LinearFilter,
    });
    this.bindTextures(true);
  }

  /**
   * @param {THREE.WebGLRenderer} renderer
   * @param {THREE.Scene} scene
   * @param {ViewCamera} source In front of `plane`.
   * @param {THREE.Plane} plane
   * @param {{width: number, height: number}} size
   */
  render(renderer, scene, source, plane, { width, height }) {
    const camera = this.#cameras[source instanceof THREE.PerspectiveCamera ? "perspective" : "orthographic"];
    Object.assign(camera, { near: source.near, far: source.far, layers: source.layers });
    const transform = source.matrixWorld.clone();
    camera.projectionMatrix.copy(source.projectionMatrix);
    if (this.#isReflected) {
      // A second reflection, of the image, preserves the winding order.
      transform.premultiply(computeReflection(plane)).multiply(FLIP_X);
      camera.projectionMatrix.premultiply(FLIP_X).multiply(FLIP_X);
    } else {
      camera.projectionMatrix.premultiply(REFRACTION_ZOOM);
    }
    transform.decompose(camera.position, camera.quaternion, camera.scale);
    camera.updateMatrixWorld();
    // Shadow cascades are fitted to the inverse, which therefore keeps the usual near plane.
    camera.projectionMatrixInverse.copy(camera.projectionMatrix).invert();
    const clipPlane = this.#isReflected ? plane.clone() : plane.clone().negate();
    clipPlane.constant -= CLIP_OFFSET;
    setNearPlane(camera, clipPlane.applyMatrix4(camera.matrixWorldInverse));
    this.matrices.worldToClip.multiplyMatrices(camera.projectionMatrix, camera.matrixWorldInverse);
    this.matrices.clipToWorld.copy(this.matrices.worldToClip).invert();
    this.#target.setSize(width, height);
    renderer.setRenderTarget(this.#target);
    renderer.clear();
    renderer.render(scene, camera);
  }

  /** @param {boolean} isBound A texture must not be bound while it is the render target. */
  bindTextures(isBound) {
    this.colors.value = isBound ? this.#target.texture : null;
    this.depths.value = isBound ? this.#target.depthTexture : null;
  }

  dispose() {
    this.#target.dispose();
  }
}

/** @param {THREE.Plane} plane */
function computeReflection({ normal, constant }) {
  const [x, y, z] = [0, 1, 2].map((axis) => new THREE.Vector3().setComponent(axis, 1).reflect(normal));
  return new THREE.Matrix4().makeBasis(x, y, z).setPosition(normal.clone().multiplyScalar(-2 * constant));
}

/**
 * Replace the near plane by `plane`, in view space (Lengyel, "Oblique View Frustum Depth Projection and Clipping").
 * @param {ViewCamera} camera
 * @param {THREE.Plane} plane
 */
function setNearPlane({ projectionMatrix, projectionMatrixInverse }, { normal, constant }) {
  const plane = new THREE.Vector4(...normal, constant);
  const farCorner = new THREE.Vector4(Math.sign(normal.x), Math.sign(normal.y), 1, 1);
  plane.multiplyScalar(2 / plane.dot(farCorner.applyMatrix4(projectionMatrixInverse)));
  for (const [column, value] of [...plane].entries()) {
    projectionMatrix.elements[4 * column + 2] = value - projectionMatrix.elements[4 * column + 3];
  }
}
