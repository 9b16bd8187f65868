/** The entry point: `loadLevel` returns an exported level, lit as in Blender. See docs/threejs.md. */

import * as THREE from "three";
import { Assets, loadDescription } from "./assets.js";
import { Atmosphere, PassState } from "./atmosphere.js";
import { createCamera, fitCamera, setCameraTransform } from "./camera.js";
import { DisplayPass } from "./display.js";
import { DynamicChrome } from "./dynamic-chrome.js";
import { Highlights } from "./highlights.js";
import { createLightVolumePatch } from "./light-volumes.js";
import { assignLightmapCell } from "./lightmaps.js";
import { Lights } from "./lights.js";
import { LodGroups } from "./lods.js";
import { MaterialLibrary } from "./materials.js";
import { Mirror, selectMirrors } from "./mirror.js";
import { createChromePatch, findProbe } from "./reflections.js";
import { createSky } from "./sky.js";
import { getPosition, toMatrix } from "./transforms.js";

/**
 * @import { GLTF } from "three/addons/loaders/GLTFLoader.js"
 * @import * as Description from "./description.d.ts"
 * @import { MaterialVariant } from "./materials.js"
 * @import { ViewCamera } from "./planar-view.js"
 * @import { AnchorFactory } from "./transforms.js"
 */

/** The layer of collision meshes, which cameras do not render by default. */
export const COLLISION_LAYER = 31;

/**
 * Load a level and all of its files. This enables the shadow maps of `renderer`.
 * @param {string | URL} url Of `level.json`.
 * @param {THREE.WebGLRenderer} renderer
 */
export async function loadLevel(url, renderer) {
  const descriptionUrl = new URL(url, location.href);
  const description = await loadDescription(descriptionUrl);
  const assets = new Assets(descriptionUrl, renderer);
  const model = await assets.loadFiles(description);
  const nodes = await Promise.all(
    description.nodes.map((_, index) => model.parser.getDependency("node", index)),
  );
  return new Level(description, assets, model, nodes, renderer);
}

export class Level {
  scene = new THREE.Scene();
  /** @type {THREE.Mesh[]} */
  collisionMeshes = [];
  /** Whether `update` moves `camera` with the animation of Blender's. */
  isCameraAnimated = false;
  /** @type {Map<THREE.Mesh, MaterialVariant>} */
  #movableMeshes = new Map();
  #passState = new PassState();
  /** @type {DynamicChrome[]} In the order of their next captures. */
  #dynamicChromes = [];
  /** Whether anything can move, and whether time has passed since the last capture. */
  #hasMotion = false;
  #hasAdvanced = false;
  #renderer;
  #assets;
  #atmosphere;
  #highlights;
  #lights;
  #mirrors;
  #lodGroups;
  #library;
  #display;
  #cameraAnchor;
  #lightVolumePatch;

  /**
   * @param {Description.Level} description
   * @param {Assets} assets
   * @param {GLTF} model
   * @param {THREE.Object3D[]} nodes
   * @param {THREE.WebGLRenderer} renderer
   */
  constructor(description, assets, model, nodes, renderer) {
    /** The content of `level.json`. */
    this.description = description;
    /** The object of each of `description.nodes`. */
    this.nodes = nodes;
    this.camera = createCamera(description.camera);
    this.mixer = new THREE.AnimationMixer(model.scene);
    this.#renderer = renderer;
    this.#assets = assets;
    renderer.shadowMap.enabled = true;

    const createAnchor = this.#createAnchor;
    const nodeSet = new Set(nodes);
    const nodeMeshes = nodes.map((node) => findOwnMeshes(node, nodeSet));
    this.#passState.clTime.value = description.time;
    this.#lightVolumePatch = createLightVolumePatch(description.light_volumes, assets);
    this.#atmosphere = new Atmosphere(description, this.#passState, this.#lightVolumePatch);
    this.#highlights = new Highlights(description.lights);
    this.#lights = new Lights(description, this.scene, createAnchor);
    this.#mirrors = description.mirrors.map((mirror) => new Mirror(mirror, assets, nodeMeshes, createAnchor));
    this.#lodGroups = new LodGroups(description.nodes, nodeMeshes, createAnchor);
    this.#display = new DisplayPass(description.display, assets);
    this.#cameraAnchor = createAnchor(description.camera.node, toMatrix(description.camera.matrix));
    const chromePatches = description.materials.map((_, index) => this.#setUpChrome(index, nodeMeshes));
    this.#library = new MaterialLibrary({
      description,
      assets,
      atmosphere: this.#atmosphere,
      lightVolumePatch: this.#lightVolumePatch,
      highlightPatch: this.#highlights.patch,
      chromePatches,
      mirrors: this.#mirrors,
      createAnchor,
    });
    /** The stationary and movable lights. */
    this.lights = this.#lights.objects;
    for (const [index, node] of description.nodes.entries()) this.#setUpNode(node, nodeMeshes[index]);
    this.scene.add(model.scene, createSky(description, assets, this.#atmosphere));
    this.#playClips(model.animations);
    this.scene.updateMatrixWorld();
  }

  /**
   * Return an object that follows a node, and is at the world `matrix` in the exported frame.
   * @type {AnchorFactory}
   */
  #createAnchor = (nodeIndex, matrix) => {
    const anchor = Object.assign(new THREE.Object3D(), { matrixAutoUpdate: false });
    anchor.matrix.copy(matrix);
    const nodeMatrix = nodeIndex === null ? null : toMatrix(this.description.nodes[nodeIndex].matrix);
    if (nodeIndex !== null && nodeMatrix?.determinant()) {
      anchor.matrix.premultiply(nodeMatrix.invert());
      this.nodes[nodeIndex].add(anchor);
    } else {
      this.scene.add(anchor);
    }
    anchor.updateWorldMatrix(true, false, true);
    return anchor;
  };

  /**
   * @param {number} materialIndex
   * @param {THREE.Mesh[][]} nodeMeshes
   */
  #setUpChrome(materialIndex, nodeMeshes) {
    const { materials, nodes } = this.description;
    const { chrome } = materials[materialIndex];
    const patch = chrome ? createChromePatch(chrome, this.#assets) : {};
    if (chrome?.is_dynamic) {
      const users = [...nodes.keys()].filter((index) => nodes[index].materials.includes(materialIndex));
      const anchor = this.#createAnchor(users[0] ?? null, new THREE.Matrix4().setPosition(...chrome.origin));
      this.#dynamicChromes.push(
        new DynamicChrome(
          chrome,
          patch,
          anchor,
          users.flatMap((index) => nodeMeshes[index]),
        ),
      );
    }
    return patch;
  }

  /**
   * @param {Description.Node} node
   * @param {THREE.Mesh[]} meshes
   */
  #setUpNode(node, meshes) {
    for (const [index, mesh] of meshes.entries()) {
      if (node.kind === "COLLISION") {
        mesh.layers.set(COLLISION_LAYER);
        this.collisionMeshes.push(mesh);
        continue;
      }
      if (node.lightmap) assignLightmapCell(mesh, node.lightmap);
      const variant = this.#setUpMesh(mesh, node.casts_shadow, {
        effects: node.materials[index] ?? null,
        atlas: node.lightmap?.atlas ?? null,
        probe: node.probe,
        isFogged: node.is_fogged,
        isVisible: node.is_visible,
      });
      if (node.mobility === "MOVABLE") this.#movableMeshes.set(mesh, variant);
    }
  }

  /**
   * @param {THREE.Mesh} mesh
   * @param {boolean} castsShadow
   * @param {Omit<MaterialVariant, "source">} options
   */
  #setUpMesh(mesh, castsShadow, options) {
    if (Array.isArray(mesh.material))
      throw new TypeError(`"${mesh.name}" must have one material, not an array`);
    const variant = { source: mesh.material, ...options };
    this.#library.assignMaterial(mesh, variant);
    mesh.castShadow = castsShadow && !this.#library.transmitsLight(variant);
    mesh.receiveShadow = true;
    return variant;
  }

  /** @param {THREE.AnimationClip[]} clips */
  #playClips(clips) {
    this.#hasMotion = clips.length > 0;
    for (const clip of clips) this.mixer.clipAction(clip).play();
    this.mixer.setTime(this.description.animation?.current_time ?? 0);
    const animatedNames = new Set(
      clips.flatMap(({ tracks }) => tracks.map(({ name }) => name.split(".")[0])),
    );
    this.#cameraAnchor.traverseAncestors(({ name }) => {
      this.isCameraAnimated ||= animatedNames.has(name);
    });
  }

  /**
   * Add `object` to the scene, lit and fogged as the level's movable objects. Its meshes get new materials.
   * @param {THREE.Object3D} object
   */
  addMovable(object) {
    object.traverse((mesh) => {
      if (!(mesh instanceof THREE.Mesh) || this.#movableMeshes.has(mesh)) return;
      const probe = this.description.probes.length ? 0 : null;
      const options = { effects: null, atlas: null, probe, isFogged: true, isVisible: true };
      this.#movableMeshes.set(mesh, this.#setUpMesh(mesh, true, options));
    });
    this.#hasMotion = true;
    this.scene.add(object);
  }

  /**
   * Remove an object that `addMovable` added, and restore its materials.
   * @param {THREE.Object3D} object
   */
  removeMovable(object) {
    object.removeFromParent().traverse((mesh) => {
      if (!(mesh instanceof THREE.Mesh)) return;
      mesh.material = this.#movableMeshes.get(mesh)?.source ?? mesh.material;
      this.#movableMeshes.delete(mesh);
    });
  }

  /**
   * Advance the animation, the ripples and the drift of fog.
   * @param {number} deltaSeconds
   */
  update(deltaSeconds) {
    this.#passState.clTime.value += deltaSeconds;
    this.#hasAdvanced ||= deltaSeconds !== 0;
    this.mixer.update(deltaSeconds);
    if (this.isCameraAnimated) {
      this.#cameraAnchor.updateWorldMatrix(true, false, true);
      setCameraTransform(this.camera, this.#cameraAnchor.matrixWorld);
    }
  }

  /**
   * Render to the canvas, with Blender's exposure and view transform.
   * @param {ViewCamera} camera
   */
  render(camera = this.camera) {
    const { width, height } = this.#renderer.getDrawingBufferSize(new THREE.Vector2());
    if (!width || !height) return;
    this.#display.target.setSize(width, height);
    this.renderLinear(this.#display.target, camera);
    this.#display.render(this.#renderer);
  }

  /**
   * Render linear light to a float or half-float `target`.
   * @param {THREE.WebGLRenderTarget} target
   * @param {ViewCamera} camera
   */
  renderLinear(target, camera = this.camera) {
    const renderer = this.#renderer;
    const previousTarget = renderer.getRenderTarget();
    if (camera === this.camera) fitCamera(camera, this.description.camera, target.width / target.height);
    this.scene.updateMatrixWorld();
    camera.updateMatrixWorld();
    const viewpoint = this.#passState.clViewpoint.value.copy(getPosition(camera));
    for (const part of [this.#atmosphere, this.#highlights, this.#lodGroups]) part.update(viewpoint);
    this.#lights.limitShadows(this.#library.getShadowCapacity(renderer.capabilities));
    this.#lights.update();
    this.#updateProbes();
    this.#renderMirrors(camera, target);
    renderer.setRenderTarget(target);
    renderer.clear();
    renderer.render(this.scene, camera);
    if (this.#hasMotion && this.#hasAdvanced) this.#captureNextChrome(camera.far);
    renderer.setRenderTarget(previousTarget);
  }

  /**
   * This follows the main pass, whose shadow maps have the chrome's own shadow.
   * @param {number} far
   */
  #captureNextChrome(far) {
    const chrome = this.#dynamicChromes.shift();
    if (!chrome) return;
    for (const mirror of this.#mirrors) mirror.bindTextures(false);
    chrome.capture(this.#renderer, this.scene, this.#assets.generator, far);
    this.#dynamicChromes.push(chrome);
    this.#hasAdvanced = false;
  }

  #updateProbes() {
    const { probes } = this.description;
    if (probes.length < 2) return;
    for (const [mesh, variant] of this.#movableMeshes) {
      const center = mesh.geometry.boundingSphere?.center.clone() ?? new THREE.Vector3();
      const probe = findProbe(probes, center.applyMatrix4(mesh.matrixWorld));
      if (probe !== variant.probe) this.#library.assignMaterial(mesh, Object.assign(variant, { probe }));
    }
  }

  /**
   * @param {ViewCamera} camera
   * @param {{width: number, height: number}} size
   */
  #renderMirrors(camera, size) {
    const visibleMirrors = selectMirrors(this.#mirrors, camera);
    for (const mirror of visibleMirrors) {
      mirror.render(this.#renderer, this.scene, camera, size, this.#passState);
      // That pass may have rendered the shadow maps without these meshes.
      if (mirror.excludedMeshes.length) this.#lights.update();
    }
    for (const mirror of visibleMirrors) mirror.bindTextures(true);
  }

  /** Free the GPU resources of the level, including those of objects that were added to its scene. */
  dispose() {
    this.scene.traverse((mesh) => {
      if (!(mesh instanceof THREE.Mesh)) return;
      mesh.geometry.dispose();
      for (const material of [mesh.material].flat()) {
        for (const value of Object.values(material)) if (value instanceof THREE.Texture) value.dispose();
        material.dispose();
      }
    });
    this.#lightVolumePatch.uniforms?.clProbeTexture.value.dispose();
    for (const part of [
      ...this.#mirrors,
      ...this.#dynamicChromes,
      this.#library,
      this.#lights,
      this.#display,
      this.#assets,
    ])
      part.dispose();
  }
}

/**
 * Return the mesh of each primitive of `object`, without those of its child nodes.
 * @param {THREE.Object3D} object
 * @param {Set<THREE.Object3D>} nodes
 * @returns {THREE.Mesh[]}
 */
function findOwnMeshes(object, nodes) {
  if (object instanceof THREE.Mesh) return [object];
  return object.children.flatMap((child) => (nodes.has(child) ? [] : findOwnMeshes(child, nodes)));
}
