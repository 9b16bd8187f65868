/** The script of `index.html`. With `?ui=0` it shows the exported frame from the scene's camera, and no more. */

import * as THREE from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import { FirstPersonControls } from "./first-person.js";
import { loadLevel } from "./level.js";
import { toBox3 } from "./transforms.js";

/** @import { Level } from "./level.js" */

/** A slow frame moves the camera by no more than this many seconds of key presses. */
const MAX_STEP_SECONDS = 0.25;

/** @param {string} id */
const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {(error: unknown) => void} showError */
export async function startViewer(showError) {
  const renderer = new THREE.WebGLRenderer({ preserveDrawingBuffer: true });
  renderer.debug.onShaderError = (context, program, ...shaders) => {
    const logs = [
      context.getProgramInfoLog(program),
      ...shaders.map((shader) => context.getShaderInfoLog(shader)),
    ];
    showError(`A shader does not compile: ${logs.join("\n")}`);
  };
  const level = await loadLevel("level.json", renderer);
  const resize = () => {
    renderer.setPixelRatio(Math.min(devicePixelRatio, 2));
    renderer.setSize(innerWidth, innerHeight);
    level.render();
  };
  document.body.prepend(renderer.domElement);
  addEventListener("resize", resize);
  renderer.domElement.addEventListener("webglcontextlost", () =>
    showError("The GPU was reset: reload the page."),
  );
  resize();
  if (new URLSearchParams(location.search).get("ui") !== "0") addControls(level, renderer);
}

/**
 * @param {Level} level
 * @param {THREE.WebGLRenderer} renderer
 */
function addControls(level, renderer) {
  const { camera, description, isCameraAnimated } = level;
  const { animation, fog_volumes, mirrors } = description;
  const hasRipples = mirrors.some((mirror) => mirror.distortion_source === "RIPPLES" && mirror.ripple_speed);
  const canPlay = !!animation || hasRipples || fog_volumes.some(({ noise }) => noise);
  const playback = /** @type {HTMLInputElement} */ (getElement("play"));
  playback.checked = canPlay && !matchMedia("(prefers-reduced-motion)").matches;
  getElement("playback").hidden = !canPlay;
  getElement("toolbar").hidden = false;

  const timer = new THREE.Timer();
  timer.connect(document);
  let isFrameRequested = false;
  let isIdle = true;
  const requestFrame = () => {
    if (isFrameRequested) return;
    isFrameRequested = true;
    if (isIdle) timer.reset();
    requestAnimationFrame(() => {
      isFrameRequested = isIdle = false;
      const deltaSeconds = timer.update().getDelta();
      firstPerson.update(Math.min(deltaSeconds, MAX_STEP_SECONDS));
      if (playback.checked) {
        level.update(deltaSeconds);
        requestFrame();
      }
      level.render();
      isIdle = !isFrameRequested;
    });
  };
  playback.addEventListener("change", requestFrame);
  if (playback.checked) requestFrame();

  const initialCamera = camera.clone();
  // This turns the camera to the origin, which `resetView` reverts.
  const controls = new OrbitControls(camera, renderer.domElement);
  const meshes = listMeshes(level);
  const firstPerson = new FirstPersonControls(camera, renderer.domElement, meshes, () => {
    level.isCameraAnimated = false;
    requestFrame();
  });
  const firstPersonCheckbox = /** @type {HTMLInputElement} */ (getElement("first-person"));
  const applyMode = () => {
    firstPerson.enabled = getElement("orbit-help").hidden = firstPersonCheckbox.checked;
    controls.enabled = getElement("first-person-help").hidden = !firstPersonCheckbox.checked;
    controls.target.copy(findOrbitCenter(level, meshes));
  };
  const isPerspective = camera instanceof THREE.PerspectiveCamera;
  getElement("mode").hidden = !isPerspective;
  firstPersonCheckbox.checked =
    isPerspective && toBox3(description.bounds).containsPoint(initialCamera.position);
  firstPersonCheckbox.addEventListener("change", applyMode);
  const resetView = () => {
    camera.position.copy(initialCamera.position);
    camera.quaternion.copy(initialCamera.quaternion);
    camera.zoom = 1;
    level.isCameraAnimated = isCameraAnimated;
    level.update(0);
    applyMode();
  };
  resetView();
  getElement("reset").addEventListener("click", () => {
    resetView();
    requestFrame();
  });
  controls.addEventListener("start", () => {
    if (level.isCameraAnimated) controls.target.copy(findOrbitCenter(level, meshes));
    level.isCameraAnimated = false;
  });
  controls.addEventListener("change", requestFrame);
}

/**
 * Return the meshes of the model, which exclude the sky.
 * @param {Level} level
 */
function listMeshes({ nodes }) {
  const objects = new Set(nodes.flatMap((node) => [node, ...node.children]));
  return [...objects].filter((object) => object instanceof THREE.Mesh);
}

/**
 * Return the point of the level that is straight ahead of its camera.
 * @param {Level} level
 * @param {THREE.Mesh[]} meshes
 */
function findOrbitCenter({ camera, description }, meshes) {
  const raycaster = new THREE.Raycaster(
    camera.position,
    camera.getWorldDirection(new THREE.Vector3()),
    camera.near,
  );
  const center = toBox3(description.bounds).getCenter(new THREE.Vector3());
  const distance =
    raycaster.intersectObjects(meshes, false)[0]?.distance ?? Math.max(center.distanceTo(camera.position), 1);
  return raycaster.ray.at(distance, center);
}
