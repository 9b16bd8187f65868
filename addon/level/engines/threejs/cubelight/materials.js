/** Builds the patched materials. Meshes with the same material, atlas and probe share one. */

import * as THREE from "three";
import { configureBlending, getBlendPasses } from "./blending.js";
import { createLightmapPatch, shareGeometry } from "./lightmaps.js";
import { REFRACTED_VIEW_PATCH } from "./mirror.js";
import { createPhongPatch } from "./phong.js";
import { createProbePatch } from "./reflections.js";
import { joinUniforms, patchMaterial } from "./shader-patch.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { Assets } from "./assets.js"
 * @import { Atmosphere } from "./atmosphere.js"
 * @import { BlendPass } from "./blending.js"
 * @import { Mirror } from "./mirror.js"
 * @import { ShaderPatch } from "./shader-patch.js"
 * @import { AnchorFactory } from "./transforms.js"
 */

/**
 * Everything that decides a mesh's material.
 * @typedef {object} MaterialVariant
 * @property {THREE.Material} source A MeshStandardMaterial, or an unlit MeshBasicMaterial.
 * @property {number | null} effects An index into the description's materials.
 * @property {number | null} atlas Without one, the light volumes light the mesh.
 * @property {number | null} probe
 * @property {boolean} isFogged
 * @property {boolean} isVisible
 */

/**
 * @typedef {object} LevelResources
 * @property {Description.Level} description
 * @property {Assets} assets
 * @property {Atmosphere} atmosphere
 * @property {ShaderPatch} lightVolumePatch
 * @property {ShaderPatch} highlightPatch
 * @property {ShaderPatch[]} chromePatches For each of the description's materials.
 * @property {Mirror[]} mirrors
 * @property {AnchorFactory} createAnchor
 */

/** @type {Description.Material} */
const NO_EFFECTS = { phong: null, chrome: null, mirror: null, blend: null, is_fogged: true };

export class MaterialLibrary {
  /** @type {Map<string, THREE.Material[]>} */
  #materials = new Map();
  #resources;
  /** The most textures and varying vectors of one material, without those of shadow maps. */
  #maxTextureCount = 0;
  #maxVaryingCount = 0;

  /** @param {LevelResources} resources */
  constructor(resources) {
    this.#resources = resources;
  }

  /**
   * @param {THREE.Mesh} mesh
   * @param {MaterialVariant} variant
   */
  assignMaterial(mesh, variant) {
    const key = JSON.stringify({ ...variant, source: variant.source.uuid });
    const passes =
      this.#materials.get(key) ??
      getBlendPasses(variant.source, this.#getEffects(variant).blend).map((pass) =>
        this.#createMaterial(variant, pass),
      );
    this.#materials.set(key, passes);
    mesh.material = passes.length > 1 ? passes : passes[0];
    if (passes.length > 1 && !mesh.geometry.groups.length) {
      mesh.geometry = shareGeometry(mesh.geometry);
      for (const index of passes.keys()) mesh.geometry.addGroup(0, Infinity, index);
    }
  }

  /**
   * Whether light passes through the surface, so that it must not cast an opaque shadow.
   * @param {MaterialVariant} variant
   */
  transmitsLight(variant) {
    const { source } = variant;
    const { blend, mirror } = this.#getEffects(variant);
    const refraction = mirror === null ? 0 : this.#resources.description.mirrors[mirror].refraction;
    const isTranslucent = getBlendPasses(source, blend)[0] !== "opaque" && source.opacity < 0.5;
    return !!blend?.is_filter || refraction > 0.5 || isTranslucent;
  }

  /**
   * Return how many shadow maps fit into every material. Each takes a texture unit and a varying vector.
   * @param {THREE.WebGLCapabilities} capabilities
   */
  getShadowCapacity({ maxTextures, maxVaryings }) {
    return Math.min(maxTextures - this.#maxTextureCount, maxVaryings - this.#maxVaryingCount);
  }

  /** @param {MaterialVariant} variant */
  #getEffects({ effects }) {
    return effects === null ? NO_EFFECTS : this.#resources.description.materials[effects];
  }

  /**
   * @param {MaterialVariant} variant
   * @param {BlendPass} pass
   */
  #createMaterial(variant, pass) {
    const {
      description,
      assets,
      atmosphere,
      lightVolumePatch,
      highlightPatch,
      chromePatches,
      mirrors,
      createAnchor,
    } = this.#resources;
    const { source, atlas, probe } = variant;
    const { phong, mirror, blend, is_fogged } = this.#getEffects(variant);
    const material = copyAsStandardMaterial(source);
    // Occlusion is in the baked light. In Blender, both sides of a face cast shadows.
    Object.assign(material, { aoMap: null, fog: false, shadowSide: THREE.DoubleSide });
    const [blendPatch, outputPatch] = configureBlending(material, blend, pass);
    if (!variant.isVisible) Object.assign(material, { colorWrite: false, depthWrite: false });
    const patches = [
      REFRACTED_VIEW_PATCH,
      atlas === null ? lightVolumePatch : createLightmapPatch(description.atlases[atlas], assets),
      highlightPatch,
      createProbePatch(description.probes[probe ?? -1], description.sky, assets),
      source instanceof THREE.MeshBasicMaterial ? { surface: "outgoingLight = diffuseColor.rgb;" } : {},
      phong ? createPhongPatch(phong, createAnchor) : {},
      chromePatches[variant.effects ?? -1] ?? {},
      mirror === null ? {} : mirrors[mirror].patch,
      blendPatch,
      atmosphere.createPatch(is_fogged && variant.isFogged),
      outputPatch,
    ];
    patchMaterial(material, patches);
    this.#maxTextureCount = Math.max(this.#maxTextureCount, countTextures(material, patches));
    this.#maxVaryingCount = Math.max(this.#maxVaryingCount, countVaryings(material));
    return material;
  }

  dispose() {
    for (const material of [...this.#materials.values()].flat()) material.dispose();
  }
}

/**
 * @param {THREE.MeshStandardMaterial} material
 * @param {ShaderPatch[]} patches
 */
function countTextures(material, patches) {
  const uniforms = new Set(Object.values(joinUniforms(patches)));
  const values = [...Object.values(material), ...[...uniforms].map(({ value }) => value)];
  // three.js binds its BRDF table, and for transmission the opaque image.
  const builtInCount = material instanceof THREE.MeshPhysicalMaterial && material.transmission ? 2 : 1;
  return builtInCount + values.filter((value) => value instanceof THREE.Texture).length;
}

/**
 * Return an upper bound. Two sets of UVs share a vector, and the lightmap has one set.
 * @param {THREE.MeshStandardMaterial} material
 */
function countVaryings(material) {
  const mapCount = Object.values(material).filter((value) => value instanceof THREE.Texture).length;
  // The view and world positions, the normal, and the second vector of a cascaded sun.
  const commonCount = 4;
  const tangentCount = material.normalMap ? 2 : 0;
  return commonCount + tangentCount + Number(material.vertexColors) + Math.ceil((mapCount + 1) / 2);
}

/** @param {THREE.Material} source */
function copyAsStandardMaterial(source) {
  if (source instanceof THREE.MeshStandardMaterial) return source.clone();
  if (!(source instanceof THREE.MeshBasicMaterial)) {
    throw new TypeError(
      `"${source.name}" must be a MeshStandardMaterial or MeshBasicMaterial, not ${source.type}`,
    );
  }
  const material = new THREE.MeshStandardMaterial({ color: source.color, map: source.map });
  THREE.Material.prototype.copy.call(material, source);
  return material;
}
