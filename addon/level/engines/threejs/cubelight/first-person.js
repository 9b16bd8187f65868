/** First-person camera controls that do not pass through opaque surfaces. */

import * as THREE from "three";

/** By `KeyboardEvent.code`: a direction in camera space. */
const KEY_DIRECTIONS = /** @type {Record<string, THREE.Vector3Tuple | undefined>} */ ({
  KeyW: [0, 0, -1],
  ArrowUp: [0, 0, -1],
  KeyS: [0, 0, 1],
  ArrowDown: [0, 0, 1],
  KeyA: [-1, 0, 0],
  ArrowLeft: [-1, 0, 0],
  KeyD: [1, 0, 0],
  ArrowRight: [1, 0, 0],
  KeyQ: [0, -1, 0],
  KeyE: [0, 1, 0],
});
const METERS_PER_SECOND = 4;
const SHIFT_SPEED_FACTOR = 4;
const METERS_PER_PIXEL = 0.01;
const RADIANS_PER_PIXEL = 0.004;
/** In meters: the distance that the camera keeps from a surface that it approaches. */
const CLEARANCE = 0.3;
/** A movement slides along up to two surfaces, and stops at the third. */
const MAX_COLLISION_COUNT = 3;

export class FirstPersonControls {
  enabled = true;
  /** @type {Set<string>} */
  #pressedKeys = new Set();
  #isShiftPressed = false;
  #camera;
  #meshes;
  #onChange;

  /**
   * @param {THREE.Camera} camera
   * @param {HTMLElement} element
   * @param {THREE.Mesh[]} meshes The obstacles.
   * @param {() => void} onChange Called when the camera has moved, or the next `update` will move it.
   */
  constructor(camera, element, meshes, onChange) {
    this.#onChange = onChange;
    this.#camera = camera;
    this.#meshes = meshes;
    element.addEventListener("pointerdown", ({ pointerId }) => element.setPointerCapture(pointerId));
    element.addEventListener("contextmenu", (event) => event.preventDefault());
    element.addEventListener("pointermove", ({ buttons, isPrimary, movementX, movementY }) => {
      if (!this.enabled || !buttons) return;
      if (buttons === 1 && isPrimary) this.#rotate(movementX, movementY);
      else this.#move(new THREE.Vector3(movementX, 0, movementY).multiplyScalar(METERS_PER_PIXEL));
    });
    element.addEventListener("wheel", (event) => {
      if (!this.enabled) return;
      event.preventDefault();
      this.#move(new THREE.Vector3(0, 0, event.deltaY * METERS_PER_PIXEL));
    });
    addEventListener("keydown", ({ code, shiftKey, ctrlKey, metaKey, altKey }) => {
      this.#isShiftPressed = shiftKey;
      if (!this.enabled || !KEY_DIRECTIONS[code] || ctrlKey || metaKey || altKey) return;
      this.#pressedKeys.add(code);
      this.#onChange();
    });
    addEventListener("keyup", ({ code, shiftKey }) => {
      this.#isShiftPressed = shiftKey;
      this.#pressedKeys.delete(code);
    });
    addEventListener("blur", () => this.#pressedKeys.clear());
  }

  /**
   * Move by the pressed keys.
   * @param {number} deltaSeconds
   */
  update(deltaSeconds) {
    if (!this.#pressedKeys.size) return;
    const direction = new THREE.Vector3();
    for (const code of this.#pressedKeys) direction.add(new THREE.Vector3(...(KEY_DIRECTIONS[code] ?? [])));
    const speed = METERS_PER_SECOND * (this.#isShiftPressed ? SHIFT_SPEED_FACTOR : 1);
    this.#move(direction.setLength(speed * deltaSeconds));
  }

  /**
   * @param {number} pixelsRight
   * @param {number} pixelsDown
   */
  #rotate(pixelsRight, pixelsDown) {
    const { x, y } = new THREE.Euler().setFromQuaternion(this.#camera.quaternion, "YXZ");
    const pitch = THREE.MathUtils.clamp(x - pixelsDown * RADIANS_PER_PIXEL, -1.55, 1.55);
    this.#camera.quaternion.setFromEuler(
      new THREE.Euler(pitch, y - pixelsRight * RADIANS_PER_PIXEL, 0, "YXZ"),
    );
    this.#onChange();
  }

  /** @param {THREE.Vector3} offset In camera space. It is overwritten. */
  #move(offset) {
    const { position, quaternion } = this.#camera;
    const obstacles = this.#meshes.filter(
      ({ visible, material }) => visible && [material].flat().some(({ depthWrite }) => depthWrite),
    );
    offset.applyQuaternion(quaternion);
    for (let count = 0; count < MAX_COLLISION_COUNT && offset.length() > 1e-6; count++) {
      const [distance, direction] = [offset.length(), offset.clone().normalize()];
      // At a grazing angle, a surface within CLEARANCE is much farther along the ray.
      const raycaster = new THREE.Raycaster(position, direction, 0, distance + 10 * CLEARANCE);
      const [hit] = raycaster.intersectObjects(obstacles, false);
      let freeDistance = distance;
      if (hit?.face) {
        const normalMatrix = new THREE.Matrix3().getNormalMatrix(hit.object.matrixWorld);
        const normal = hit.face.normal.applyNormalMatrix(normalMatrix);
        const limit = hit.distance - CLEARANCE / Math.abs(normal.dot(direction));
        freeDistance = THREE.MathUtils.clamp(limit, 0, distance);
        offset.projectOnPlane(normal);
      }
      position.addScaledVector(direction, freeDistance);
      offset.multiplyScalar(1 - freeDistance / distance);
    }
    this.#onChange();
  }
}
