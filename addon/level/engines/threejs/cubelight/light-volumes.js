/** Baked diffuse light from grids of spherical-harmonic probes. All grids share one 3D texture. */

import * as THREE from "three";

/**
 * @import * as Description from "./description.d.ts"
 * @import { Assets } from "./assets.js"
 * @import { ShaderPatch } from "./shader-patch.js"
 */

const VALUE_COUNT = 27;
/** RGBA texels for each probe. Each is in its own block of rows. */
const BLOCK_COUNT = 7;
/** From the radiance coefficients to those of irradiance ÷ π over the polynomials in the shader. */
const BAND_FACTORS = [
  0.282095, 0.325735, 0.325735, 0.325735, 0.273137, 0.273137, 0.078848, 0.273137, 0.136569,
];

/** @param {number} gridCount */
const createVolumeGlsl = (gridCount) => /* glsl */ `
struct ClGrid { vec3 minimum; vec3 maximum; vec3 counts; float firstSlice; };
uniform ClGrid clGrids[${gridCount}];
uniform highp sampler3D clProbeTexture;

// Irradiance / pi. A zero "n" gives the mean radiance.
vec3 clSampleLightVolume(vec3 position, vec3 n) {
  ClGrid grid = clGrids[0];
  for (int index = 1; index < ${gridCount}; index++) {
    if (clamp(position, clGrids[index].minimum, clGrids[index].maximum) == position) grid = clGrids[index];
  }
  vec3 cell = (position - grid.minimum) / (grid.maximum - grid.minimum) * grid.counts;
  vec3 texel = clamp(cell, vec3(0.5), grid.counts - 0.5) + vec3(0.0, 0.0, grid.firstSlice);
  vec3 size = vec3(textureSize(clProbeTexture, 0));
  #define CL_BLOCK(index) textureLod(clProbeTexture, (texel + vec3(0.0, index * grid.counts.y, 0.0)) / size, 0.0)
  vec4 a = CL_BLOCK(0.0), b = CL_BLOCK(1.0), c = CL_BLOCK(2.0), d = CL_BLOCK(3.0);
  vec4 e = CL_BLOCK(4.0), f = CL_BLOCK(5.0), g = CL_BLOCK(6.0);
  vec3 linear = vec3(a.w, b.xy) * n.y + vec3(b.zw, c.x) * n.z + c.yzw * n.x;
  vec3 quadratic = d.xyz * n.x * n.y + vec3(d.w, e.xy) * n.y * n.z + f.yzw * n.x * n.z
    + vec3(e.zw, f.x) * (3.0 * n.z * n.z - dot(n, n)) + g.xyz * (n.x * n.x - n.y * n.y);
  return max(a.xyz + linear + quadratic, 0.0);
}
`;

const NO_VOLUME_GLSL = "vec3 clSampleLightVolume(vec3 position, vec3 n) { return vec3(0.0); }";

/**
 * Return a patch that declares clSampleLightVolume and defines clBaked, the irradiance ÷ π at clNormal.
 * @param {Description.LightVolume[]} volumes
 * @param {Assets} assets
 * @returns {ShaderPatch}
 */
export function createLightVolumePatch(volumes, assets) {
  const lighting = "vec3 clBaked = clSampleLightVolume(clPosition, clNormal);\nirradiance += PI * clBaked;";
  if (!volumes.length) return { declarations: [NO_VOLUME_GLSL], lighting };

  let depth = 0;
  const grids = volumes.map(({ bounds, counts }) => {
    depth += counts[2];
    return { ...bounds, counts, firstSlice: depth - counts[2] };
  });
  const width = Math.max(...volumes.map(({ counts }) => counts[0]));
  const height = Math.max(...volumes.map(({ counts }) => counts[1])) * BLOCK_COUNT;
  const texels = new Uint16Array(4 * width * height * depth);
  for (const [gridIndex, { counts, indirect_file, direct_file }] of volumes.entries()) {
    const [indirect, direct] = [assets.getArray(indirect_file), assets.getArray(direct_file)];
    for (let index = 0; index < indirect.length; index++) {
      const [probe, component] = [Math.floor(index / VALUE_COUNT), index % VALUE_COUNT];
      const y = (Math.floor(probe / counts[0]) % counts[1]) + (component >> 2) * counts[1];
      const z = Math.floor(probe / (counts[0] * counts[1])) + grids[gridIndex].firstSlice;
      const value = (indirect[index] + direct[index]) * BAND_FACTORS[Math.floor(component / 3)];
      texels[4 * ((z * height + y) * width + (probe % counts[0])) + (component & 3)] =
        THREE.DataUtils.toHalfFloat(value);
    }
  }
  const texture = Object.assign(new THREE.Data3DTexture(texels, width, height, depth), {
    type: THREE.HalfFloatType,
    magFilter: THREE.LinearFilter,
    minFilter: THREE.LinearFilter,
    needsUpdate: true,
  });
  return {
    declarations: [createVolumeGlsl(grids.length)],
    uniforms: { clGrids: { value: grids }, clProbeTexture: { value: texture } },
    lighting,
  };
}
