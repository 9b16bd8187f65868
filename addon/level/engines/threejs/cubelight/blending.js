/**
 * Blend states, as result = clSource + clTransmittance × destination.
 *
 * WebGL has no dual-source blending, so a colored transmittance takes two passes: multiply, then add.
 */

import * as THREE from "three";

/**
 * @import * as Description from "./description.d.ts"
 * @import { ShaderPatch } from "./shader-patch.js"
 */

/** @typedef {"opaque" | "premultiplied" | "multiply" | "add"} BlendPass */

/** @type {Record<string, string>} */
const FACTORS = {
  ZERO: "vec3(0.0)",
  ONE: "vec3(1.0)",
  SRC_COLOR: "clColor",
  SRC_ALPHA: "vec3(clAlpha)",
  BLEND_FACTOR: "clBlend.blend_factor",
  SRC1_COLOR: "clBlend.second_color",
  SRC1_ALPHA: "vec3(clBlend.second_alpha)",
};
/** @type {Record<string, [string, string]>} */
const SIGNS = { ADD: ["+", "+"], SUBTRACT: ["+", "-"], REV_SUBTRACT: ["-", "+"] };

/** For each pass: its output, and the factor of the destination. The maximum is that of a half float. */
const PASSES = {
  opaque: { output: "vec4(min(clSource, 65000.0), 1.0)", blendDst: THREE.ZeroFactor },
  premultiplied: {
    output: "vec4(clSource, 1.0 - clTransmittance.g)",
    blendDst: THREE.OneMinusSrcAlphaFactor,
  },
  multiply: { output: "vec4(clTransmittance, 1.0)", blendDst: THREE.SrcColorFactor },
  add: { output: "vec4(clSource, 1.0)", blendDst: THREE.OneFactor },
};

const BLEND_GLSL = /* glsl */ `
struct ClBlend { vec3 blend_factor; vec3 second_color; float second_alpha; float clip; float opacity; };
uniform ClBlend clBlend;
`;

/**
 * @param {string} name
 * @returns {string}
 */
function getFactorGlsl(name) {
  return name.startsWith("INV_") ? `(1.0 - ${getFactorGlsl(name.slice(4))})` : FACTORS[name];
}

/**
 * Whether `blend` only discards fragments, which an opaque material's alpha test does.
 * @param {Description.Blend} blend
 */
function isCutout({ source_factor, destination_factor, operator, clip }) {
  const state = [source_factor, operator, destination_factor].join();
  return clip !== null && state === "SRC_ALPHA,ADD,INV_SRC_ALPHA";
}

/**
 * @param {THREE.Material} material
 * @param {Description.Blend | null} blend
 * @returns {BlendPass[]}
 */
export function getBlendPasses(material, blend) {
  if (!blend) return [material.transparent ? "premultiplied" : "opaque"];
  const { source_factor, destination_factor } = blend;
  if (source_factor.endsWith("DEST_COLOR") || /(COLOR|FACTOR)$/.test(destination_factor)) {
    return ["multiply", "add"];
  }
  return [destination_factor === "ZERO" || isCutout(blend) ? "opaque" : "premultiplied"];
}

/**
 * Set the blend state of `material` for `pass`. Return the patches that define clSource, clTransmittance and
 * clFoggedTransmittance (its value in opaque fog), and that write them.
 * @param {THREE.Material} material
 * @param {Description.Blend | null} blend
 * @param {BlendPass} pass
 * @returns {[ShaderPatch, ShaderPatch]}
 */
export function configureBlending(material, blend, pass) {
  const { output, blendDst } = PASSES[pass];
  // For a transparent material, this makes its shadow follow its texture.
  const defaultAlphaTest = material.alphaTest || (material.transparent ? 0.01 : 0);
  material.alphaTest = blend ? (isCutout(blend) && blend.clip) || 0 : defaultAlphaTest;
  material.transparent = pass !== "opaque";
  material.depthWrite = pass === "opaque";
  if (material.transparent) {
    const blendSrc = pass === "multiply" ? THREE.ZeroFactor : THREE.OneFactor;
    const alphaFactors = { blendSrcAlpha: THREE.ZeroFactor, blendDstAlpha: THREE.OneFactor };
    Object.assign(material, { blending: THREE.CustomBlending, blendSrc, blendDst }, alphaFactors);
  }
  const alphaBlending = /* glsl */ `
    vec3 clSource = gl_FragColor.rgb * gl_FragColor.a, clTransmittance = vec3(1.0 - gl_FragColor.a);
    vec3 clFoggedTransmittance = clTransmittance;`;
  return [
    blend ? createBlendPatch(blend) : { output: alphaBlending },
    { output: `gl_FragColor = ${output};` },
  ];
}

/**
 * @param {Description.Blend} blend
 * @returns {ShaderPatch}
 */
function createBlendPatch(blend) {
  const [sourceSign, destinationSign] = SIGNS[blend.operator];
  const color = `(${sourceSign}clColor)`;
  const weight = `(${destinationSign}${getFactorGlsl(blend.destination_factor)})`;
  const [source, transmittance] = {
    DEST_COLOR: ["vec3(0.0)", `${weight} + ${color}`],
    INV_DEST_COLOR: [color, `${weight} - ${color}`],
  }[blend.source_factor] ?? [`${color} * ${getFactorGlsl(blend.source_factor)}`, weight];
  return {
    declarations: [BLEND_GLSL],
    uniforms: { clBlend: { value: { ...blend, clip: blend.clip ?? 0 } } },
    // three.js then sets the alpha of an opaque material to 1.
    surface: /* glsl */ `
      vec3 clColor = ${blend.is_unlit ? "diffuseColor.rgb + totalEmissiveRadiance" : "outgoingLight"};
      float clAlpha = ${blend.clip === null ? "saturate(diffuseColor.a)" : "step(clBlend.clip, diffuseColor.a)"};`,
    output: /* glsl */ `
      vec3 clSource = clBlend.opacity * ${source};
      vec3 clTransmittance = mix(vec3(1.0), ${transmittance}, clBlend.opacity);
      vec3 clFoggedTransmittance = ${blend.is_filter ? "vec3(1.0)" : "clTransmittance"};`,
  };
}
