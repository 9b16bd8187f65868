/** Blender's camera: both projections, lens shift and sensor fit. */

import * as THREE from "three";
import { toMatrix } from "./transforms.js";

/** @import * as Description from "./description.d.ts" */

/** @param {Description.Camera} description */
export function createCamera(description) {
  const { name, near, far, projection } = description;
  const camera =
    projection === "PERSPECTIVE" ? new THREE.PerspectiveCamera() : new THREE.OrthographicCamera();
  Object.assign(camera, { name, near, far });
  setCameraTransform(camera, toMatrix(description.matrix));
  fitCamera(camera, description, description.aspect_ratio);
  return camera;
}

/**
 * @param {THREE.Camera} camera
 * @param {THREE.Matrix4} matrix Its scale is ignored.
 */
export function setCameraTransform(camera, matrix) {
  matrix.decompose(camera.position, camera.quaternion, new THREE.Vector3());
}

/**
 * Set the projection for a viewport of `aspectRatio`, width ÷ height.
 * @param {THREE.PerspectiveCamera | THREE.OrthographicCamera} camera
 * @param {Description.Camera} description
 * @param {number} aspectRatio
 */
export function fitCamera(camera, description, aspectRatio) {
  // The viewport's height is the unit.
  const frameHeight = description.keeps_width ? aspectRatio / description.aspect_ratio : 1;
  const frameWidth = frameHeight * description.aspect_ratio;
  if (camera instanceof THREE.PerspectiveCamera) {
    camera.fov =
      2 * THREE.MathUtils.radToDeg(Math.atan(Math.tan(description.vertical_fov / 2) / frameHeight));
  } else {
    const top = description.orthographic_height / frameHeight / 2;
    Object.assign(camera, { top, bottom: -top, right: top * aspectRatio, left: -top * aspectRatio });
  }
  const [shiftX, shiftY] = description.shift;
  camera.setViewOffset(aspectRatio, 1, shiftX * frameWidth, -shiftY * frameHeight, aspectRatio, 1);
}
