/** Baked diffuse light from an atlas. */

import * as THREE from "three";

/**
 * @import * as Description from "./description.d.ts"
 * @import { Assets } from "./assets.js"
 * @import { ShaderPatch } from "./shader-patch.js"
 */

const LIGHTMAP_GLSL = "centroid in vec2 clAtlasUv;\nuniform sampler2D clAtlas, clDirectionAtlas;";

/**
 * Return a patch that defines clBaked, the irradiance ÷ π at clNormal.
 * @param {Description.Atlas} atlas
 * @param {Assets} assets
 * @returns {ShaderPatch}
 */
export function createLightmapPatch({ file, direction_file }, assets) {
  const directionFactor = "max(dot(textureLod(clDirectionAtlas, clAtlasUv, 0.0), vec4(clNormal, 1.0)), 0.0)";
  return {
    uniforms: {
      clAtlas: { value: assets.getTexture(file) },
      clDirectionAtlas: { value: direction_file && assets.getTexture(direction_file) },
    },
    // Without "centroid", multisampling extrapolates the UVs of a small triangle into another chart.
    vertexDeclarations: "in vec2 clLightmapUv;\nin vec4 clCell;\ncentroid out vec2 clAtlasUv;",
    vertex: "clAtlasUv = clLightmapUv * clCell.xy + clCell.zw;",
    declarations: [LIGHTMAP_GLSL],
    lighting: /* glsl */ `
      vec3 clBaked = textureLod(clAtlas, clAtlasUv, 0.0).rgb * ${direction_file ? directionFactor : "1.0"};
      irradiance += PI * clBaked;`,
  };
}

/**
 * Give `mesh` its cell of the atlas as an instance attribute, so that it needs no material of its own.
 * The new geometry shares all vertex buffers with the previous one.
 * @param {THREE.Mesh} mesh
 * @param {Description.LightmapCell} cell
 */
export function assignLightmapCell(mesh, { scale, offset }) {
  const geometry = shareGeometry(mesh.geometry);
  const transform = Float32Array.of(scale[0], -scale[1], offset[0], 1 - offset[1]);
  geometry.setAttribute("clLightmapUv", geometry.attributes.uv1);
  geometry.setAttribute("clCell", new THREE.InstancedBufferAttribute(transform, 4));
  mesh.geometry = geometry;
}

/**
 * Return a geometry without groups that uses the buffers of `source`.
 * @param {THREE.BufferGeometry} source
 */
export function shareGeometry(source) {
  const { name, index, morphAttributes, morphTargetsRelative, boundingBox, boundingSphere, userData } =
    source;
  return Object.assign(
    new THREE.BufferGeometry(),
    { name, index, morphAttributes, morphTargetsRelative, boundingBox, boundingSphere, userData },
    { attributes: { ...source.attributes } },
  );
}
