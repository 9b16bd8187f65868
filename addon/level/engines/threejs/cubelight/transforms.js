/** Helpers for the description's matrices and boxes, and for the objects of the scene. */

import * as THREE from "three";

/** @import * as Description from "./description.d.ts" */

/** @typedef {(nodeIndex: number | null, matrix: THREE.Matrix4) => THREE.Object3D} AnchorFactory */

/** @param {number[]} elements */
export function toMatrix(elements) {
  return new THREE.Matrix4().fromArray(elements);
}

/** @param {Description.Bounds} bounds */
export function toBox3({ minimum, maximum }) {
  return new THREE.Box3(new THREE.Vector3(...minimum), new THREE.Vector3(...maximum));
}

/** @param {{matrixWorld: THREE.Matrix4}} object Its `matrixWorld` must be up to date. */
export function getPosition(object) {
  return new THREE.Vector3().setFromMatrixPosition(object.matrixWorld);
}

/** @param {{matrixWorld: THREE.Matrix4}} object Its `matrixWorld` must be up to date. */
export function getZAxis(object) {
  return new THREE.Vector3().setFromMatrixColumn(object.matrixWorld, 2).normalize();
}

/**
 * Return the matrix from world space to the space where `box` spans −1 to 1.
 * @param {Description.Box} box
 */
export function computeWorldToBox({ center, size, rotation }) {
  return new THREE.Matrix4()
    .makeRotationY(rotation)
    .scale(new THREE.Vector3(...size).max(new THREE.Vector3().setScalar(1e-6)).multiplyScalar(0.5))
    .setPosition(...center)
    .invert();
}

/**
 * Return the `count` items with the lowest keys, in ascending order.
 * @template T
 * @param {T[]} items
 * @param {number} count
 * @param {(item: T) => number} getKey
 */
export function selectLowest(items, count, getKey) {
  return items
    .map((item) => ({ item, key: getKey(item) }))
    .sort((first, second) => first.key - second.key)
    .slice(0, count)
    .map(({ item }) => item);
}

/**
 * Hide `meshes` but not their children, and return a function that restores them.
 * @param {THREE.Mesh[]} meshes
 */
export function hideMeshes(meshes) {
  const masks = meshes.map(({ layers }) => layers.mask);
  for (const { layers } of meshes) layers.disableAll();
  return () => {
    for (const [index, { layers }] of meshes.entries()) layers.mask = masks[index];
  };
}

export const BOX_GLSL = /* glsl */ `
// The distances at which a ray enters and exits the cube that spans -1 to 1 after "worldToBox".
vec2 clIntersectBox(mat4 worldToBox, vec3 origin, vec3 direction) {
  vec3 start = (worldToBox * vec4(origin, 1.0)).xyz, slope = mat3(worldToBox) * direction;
  vec3 inverse = mix(vec3(-1.0), vec3(1.0), step(0.0, slope)) / max(abs(slope), 1e-12);
  vec3 near = -start * inverse - abs(inverse), far = -start * inverse + abs(inverse);
  return vec2(max(max(near.x, near.y), near.z), min(min(far.x, far.y), far.z));
}
`;
