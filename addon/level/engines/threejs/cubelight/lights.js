/** The lights whose direct light is not baked, and all shadow maps. */

import * as THREE from "three";
import { SunLight } from "three/addons/lights/SunLight.js";
import { SHADOW_ONLY_INTENSITY } from "./highlights.js";
import { getZAxis, selectLowest, toBox3, toMatrix } from "./transforms.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { AnchorFactory } from "./transforms.js"
 */

/** In meters. A sun has one shadow map for a level up to this radius, and otherwise cascades of this range. */
const SUN_SHADOW_RANGE = 100;
/** A spot light's shadow map is a perspective view, which cannot span a hemisphere. */
const MAX_SPOT_ANGLE = THREE.MathUtils.degToRad(82);

export class Lights {
  /** @type {(THREE.DirectionalLight | SunLight | THREE.PointLight | THREE.SpotLight)[]} */
  objects = [];
  /** @type {Map<THREE.DirectionalLight | SunLight, THREE.Object3D>} */
  #sunAnchors = new Map();
  #bounds;
  /** The lights that cast shadows, the most important first. */
  #shadowCasters;

  /**
   * @param {Description.Level} description
   * @param {THREE.Scene} scene
   * @param {AnchorFactory} createAnchor
   */
  constructor(description, scene, createAnchor) {
    this.#bounds = toBox3(description.bounds).expandByScalar(1).getBoundingSphere(new THREE.Sphere());
    const liveLights = description.lights.filter((light) => !light.is_baked);
    for (const source of liveLights) {
      const anchor = createAnchor(source.node, toMatrix(source.matrix));
      const light = source.type === "SUN" ? this.#addSun(scene, anchor) : this.#addLocalLight(source, anchor);
      light.color.fromArray(source.color);
      light.name = source.name;
      light.intensity = source.intensity;
      this.objects.push(light);
    }
    const casters = this.objects.filter((_, index) => liveLights[index].casts_shadow);
    const bakedSuns = description.lights.filter(({ type, is_baked }) => is_baked && type === "SUN");
    const [bakedSun] = selectLowest(bakedSuns, 1, ({ intensity }) => -intensity);
    if (bakedSun?.casts_shadow) {
      const sun = this.#addSun(scene, createAnchor(null, toMatrix(bakedSun.matrix)));
      casters.push(Object.assign(sun, { name: bakedSun.name, intensity: SHADOW_ONLY_INTENSITY }));
    }
    this.#shadowCasters = selectLowest(casters, Infinity, (light) =>
      "distance" in light ? 1 / light.intensity : 0,
    );
    for (const light of this.#shadowCasters) {
      light.castShadow = true;
      // Only cascades depend on the camera, so the passes of a frame share the other maps.
      light.shadow.autoUpdate = light instanceof SunLight;
    }
  }

  /** @param {number} count The shadow maps that the materials leave room for. A shader with more fails. */
  limitShadows(count) {
    for (const light of this.#shadowCasters.splice(Math.max(count, 0))) {
      light.castShadow = false;
      console.warn(`The GPU has no texture unit or varying left for the shadow of "${light.name}"`);
    }
  }

  /**
   * @param {THREE.Scene} scene
   * @param {THREE.Object3D} anchor
   */
  #addSun(scene, anchor) {
    const radius = Math.min(this.#bounds.radius, SUN_SHADOW_RANGE);
    const sun = radius < SUN_SHADOW_RANGE ? new THREE.DirectionalLight() : new SunLight();
    if (sun instanceof THREE.DirectionalLight) {
      sun.target.position.copy(this.#bounds.center);
      sun.target.updateMatrixWorld();
      Object.assign(sun.shadow.camera, {
        left: -radius,
        right: radius,
        bottom: -radius,
        top: radius,
        near: 0,
      });
    }
    const mapSize = THREE.MathUtils.clamp(THREE.MathUtils.ceilPowerOfTwo(radius * 128), 1024, 4096);
    sun.shadow.camera.far = 2 * radius;
    sun.shadow.mapSize.setScalar(mapSize);
    sun.shadow.normalBias = (4 * radius) / mapSize;
    this.#sunAnchors.set(sun, anchor);
    scene.add(sun);
    return sun;
  }

  /**
   * @param {Description.Light} source
   * @param {THREE.Object3D} anchor
   */
  #addLocalLight({ type, range, inner_angle, outer_angle }, anchor) {
    const light = type === "POINT" ? new THREE.PointLight() : new THREE.SpotLight();
    if (light instanceof THREE.SpotLight) {
      light.angle = Math.min(outer_angle, MAX_SPOT_ANGLE);
      // With a full penumbra, the falloff approximates the cosine of an area light.
      light.penumbra = type === "AREA" ? 1 : Math.max(1 - inner_angle / light.angle, 1e-3);
      light.add(light.target.translateZ(-1));
    }
    light.position.setScalar(0);
    light.distance = range ?? 0;
    light.shadow.mapSize.setScalar(type === "POINT" ? 512 : 1024);
    light.shadow.normalBias = 0.04;
    Object.assign(light.shadow.camera, { near: 0.05, far: 4 * this.#bounds.radius });
    anchor.add(light);
    return light;
  }

  /** Aim the suns as their nodes, and have the next pass render the shadow maps. */
  update() {
    for (const [sun, anchor] of this.#sunAnchors) {
      sun.position.copy(getZAxis(anchor));
      if (sun instanceof THREE.DirectionalLight) {
        sun.position.multiplyScalar(this.#bounds.radius).add(this.#bounds.center);
      }
      sun.updateMatrixWorld();
    }
    for (const light of this.#shadowCasters) light.shadow.needsUpdate = true;
  }

  dispose() {
    for (const light of this.#shadowCasters) light.dispose();
  }
}
