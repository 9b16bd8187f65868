/** Inserts GLSL into three.js's standard material. Our GLSL names start with "cl". */

/** @import * as THREE from "three" */

/**
 * Fragment code can read clPosition, clNormal (with normal maps), clSmoothNormal, clRay and clIncident (the
 * direction of clRay after any refraction), in world space.
 * @typedef {object} ShaderPatch
 * @property {string[]} [declarations] Global GLSL. A string that several patches list is inserted once.
 * @property {Record<string, THREE.IUniform>} [uniforms]
 * @property {string} [vertexDeclarations]
 * @property {string} [vertex]
 * @property {string} [lighting] Replaces three.js's indirect light: adds to `irradiance` and `radiance`.
 * @property {string} [surface] Modifies `outgoingLight`.
 * @property {string} [output] Sets `gl_FragColor`.
 */

export const RAY_GLSL = /* glsl */ `
struct ClRay { vec3 origin; vec3 direction; float length; };

vec3 clToWorldPosition(vec3 viewPosition) {
  return (viewPosition - viewMatrix[3].xyz) * mat3(viewMatrix);
}

// The ray from the camera, or from its plane in an orthographic view.
ClRay clGetViewRay(vec3 viewPosition) {
  vec3 origin = isOrthographic ? vec3(viewPosition.xy, 0.0) : vec3(0.0), offset = viewPosition - origin;
  return ClRay(clToWorldPosition(origin), normalize(offset * mat3(viewMatrix)), length(offset));
}
`;

const GEOMETRY_GLSL = /* glsl */ `
  vec3 clPosition = clToWorldPosition(-vViewPosition);
  vec3 clNormal = normalize(normal * mat3(viewMatrix));
  vec3 clSmoothNormal = normalize(nonPerturbedNormal * mat3(viewMatrix));
  ClRay clRay = clGetViewRay(-vViewPosition);
  vec3 clIncident = clRay.direction;
`;

/** @type {Map<string, string>} Short, as three.js builds the key of a transparent material for each draw. */
const cacheKeys = new Map();

/** @param {ShaderPatch[]} patches */
export function joinDeclarations(patches) {
  return [...new Set([RAY_GLSL, ...patches.flatMap((patch) => patch.declarations ?? [])])].join("\n");
}

/**
 * @param {ShaderPatch[]} patches
 * @returns {Record<string, THREE.IUniform>}
 */
export function joinUniforms(patches) {
  return Object.assign({}, ...patches.map((patch) => patch.uniforms));
}

/**
 * @param {THREE.MeshStandardMaterial} material
 * @param {ShaderPatch[]} patches
 */
export function patchMaterial(material, patches) {
  /** @param {Exclude<keyof ShaderPatch, "declarations" | "uniforms">} stage */
  const joinStage = (stage) => patches.map((patch) => patch[stage] ?? "").join("\n");
  const vertexEdits = {
    "void main() {": `${joinStage("vertexDeclarations")}\nvoid main() {\n${joinStage("vertex")}`,
  };
  const fragmentEdits = {
    "void main() {": `${joinDeclarations(patches)}\nvoid main() {`,
    "#include <lights_fragment_maps>": GEOMETRY_GLSL + joinStage("lighting"),
    "#include <opaque_fragment>": `${joinStage("surface")}\n#include <opaque_fragment>\n${joinStage("output")}`,
  };
  const code = JSON.stringify([vertexEdits, fragmentEdits]);
  const cacheKey = cacheKeys.get(code) ?? `cubelight ${cacheKeys.size}`;
  cacheKeys.set(code, cacheKey);
  material.customProgramCacheKey = () => cacheKey;
  material.onBeforeCompile = (shader) => {
    Object.assign(shader.uniforms, joinUniforms(patches));
    shader.vertexShader = applyEdits(shader.vertexShader, vertexEdits);
    shader.fragmentShader = applyEdits(shader.fragmentShader, fragmentEdits);
  };
}

/**
 * @param {string} source
 * @param {Record<string, string>} edits
 */
function applyEdits(source, edits) {
  return Object.entries(edits).reduce((edited, [marker, replacement]) => {
    if (!edited.includes(marker)) throw new Error(`This three.js release has no "${marker}" in its shader`);
    return edited.replace(marker, () => replacement);
  }, source);
}
