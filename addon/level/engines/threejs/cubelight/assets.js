/** Loads the files of a level, and owns their GPU resources. */

import * as THREE from "three";
import { EXRLoader } from "three/addons/loaders/EXRLoader.js";
import { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";

/** @import * as Description from "./description.d.ts" */

const SCHEMA = 1;

/** @param {URL} url */
async function fetchFile(url) {
  // A new export has the same file names.
  const response = await fetch(url, { cache: "no-cache" });
  if (!response.ok) throw new Error(`Cannot load ${url}: HTTP status ${response.status}`);
  return response;
}

/**
 * @param {URL} url
 * @returns {Promise<Description.Level>}
 */
export async function loadDescription(url) {
  const description = await (await fetchFile(url)).json();
  if (description?.schema !== SCHEMA) {
    throw new Error(`${url} has schema ${description?.schema}, and this loader reads schema ${SCHEMA}`);
  }
  return description;
}

export class Assets {
  /** @type {Map<string, THREE.Texture>} */
  #textures = new Map();
  /** @type {Map<string, Float32Array>} */
  #arrays = new Map();
  /** @type {Map<string, THREE.WebGLRenderTarget>} */
  #environments = new Map();
  #descriptionUrl;
  #renderer;

  /**
   * @param {URL} descriptionUrl
   * @param {THREE.WebGLRenderer} renderer
   */
  constructor(descriptionUrl, renderer) {
    this.#descriptionUrl = descriptionUrl;
    this.#renderer = renderer;
    this.generator = new THREE.PMREMGenerator(renderer);
  }

  /**
   * Load every file of `description` in parallel, and return its model.
   * @param {Description.Level} description
   */
  async loadFiles(description) {
    const { atlases, display, light_volumes, materials, mirrors, probes, sky } = description;
    const panoramas = [...probes, ...materials.flatMap(({ chrome }) => chrome ?? [])].map(
      (owner) => owner.panorama,
    );
    const exrFiles = new Set([
      display.lut_file,
      ...[sky.background, sky.lighting, ...panoramas].map(({ file }) => file),
      ...atlases.flatMap(({ file, direction_file }) => (direction_file ? [file, direction_file] : file)),
    ]);
    const imageFiles = new Set(mirrors.flatMap(({ distortion_file }) => distortion_file ?? []));
    const arrayFiles = light_volumes.flatMap((volume) => [volume.indirect_file, volume.direct_file]);
    // The description's lights replace those of the model.
    const modelLoader = new GLTFLoader().register(() => ({ name: "KHR_lights_punctual" }));
    const [model] = await Promise.all([
      this.#parseFile(description.model_file, (bytes) => modelLoader.parseAsync(bytes, "")),
      ...[...exrFiles].map(async (file) => this.#textures.set(file, await this.#parseFile(file, parseExr))),
      ...[...imageFiles].map(async (file) => this.#textures.set(file, await this.#parseFile(file, parsePng))),
      ...arrayFiles.map(async (file) =>
        this.#arrays.set(file, await this.#parseFile(file, (bytes) => new Float32Array(bytes))),
      ),
    ]);
    return model;
  }

  /**
   * @template T
   * @param {string} file
   * @param {(bytes: ArrayBuffer) => T | Promise<T>} parse
   */
  async #parseFile(file, parse) {
    const url = new URL(file.split("/").map(encodeURIComponent).join("/"), this.#descriptionUrl);
    const bytes = await (await fetchFile(url)).arrayBuffer();
    try {
      return await parse(bytes);
    } catch (cause) {
      throw new Error(`Cannot decode ${url}: ${cause}`, { cause });
    }
  }

  /** @param {string} file An EXR's texture has its bottom row at v = 0, and a PNG's its top row. */
  getTexture(file) {
    return /** @type {THREE.Texture} */ (this.#textures.get(file));
  }

  /** @param {string} file */
  getArray(file) {
    return /** @type {Float32Array} */ (this.#arrays.get(file));
  }

  /** @param {Description.Panorama} panorama */
  getPanorama({ file }) {
    return Object.assign(this.getTexture(file), {
      mapping: THREE.EquirectangularReflectionMapping,
      wrapS: THREE.RepeatWrapping,
    });
  }

  /**
   * Return `panorama` as a cube texture.
   * @param {Description.Panorama} panorama
   * @param {boolean} isFiltered Whether the mip levels are filtered by roughness, which is slower to do.
   */
  getEnvironment(panorama, isFiltered) {
    const [key, source] = [`${isFiltered} ${panorama.file}`, this.getPanorama(panorama)];
    let target = this.#environments.get(key);
    if (!target && isFiltered) target = this.generator.fromEquirectangular(source);
    if (!target) {
      const size = THREE.MathUtils.ceilPowerOfTwo(Math.max(panorama.width / 4, 1));
      target = new THREE.WebGLCubeRenderTarget(size).fromEquirectangularTexture(this.#renderer, source);
    }
    this.#environments.set(key, target);
    return target.texture;
  }

  dispose() {
    for (const resource of [...this.#textures.values(), ...this.#environments.values(), this.generator]) {
      resource.dispose();
    }
  }
}

/** @param {ArrayBuffer} bytes */
function parseExr(bytes) {
  const { data, width, height, format, type } = new EXRLoader().parse(bytes);
  return Object.assign(new THREE.DataTexture(data, width, height, format, type), {
    magFilter: THREE.LinearFilter,
    minFilter: THREE.LinearFilter,
    needsUpdate: true,
  });
}

/** @param {ArrayBuffer} bytes */
async function parsePng(bytes) {
  const image = await createImageBitmap(new Blob([bytes]), { colorSpaceConversion: "none" });
  return Object.assign(new THREE.Texture(image), {
    wrapS: THREE.RepeatWrapping,
    wrapT: THREE.RepeatWrapping,
    needsUpdate: true,
  });
}
