/** The lit material: ambient, diffuse and Phong specular from one light, with no shadows. */

import * as THREE from "three";
import { getPosition, getZAxis } from "./transforms.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { ShaderPatch } from "./shader-patch.js"
 * @import { AnchorFactory } from "./transforms.js"
 */

const PHONG_GLSL = /* glsl */ `
struct ClPhong {
  vec3 ambient_color; vec3 light_color; vec3 specular_color; float specular_power; bool is_point; float radius;
};
uniform ClPhong clPhong;
uniform vec3 clPhongLight;

vec3 clComputePhong(vec3 color, vec3 position, vec3 normal, vec3 incident) {
  vec3 offset = clPhong.is_point ? clPhongLight - position : clPhongLight, toLight = normalize(offset);
  bool isAttenuated = clPhong.is_point && clPhong.radius > 0.0;
  float attenuation = isAttenuated ? saturate(1.0 - length(offset) / clPhong.radius) : 1.0;
  float cosine = dot(normal, toLight);
  float highlight = pow(max(dot(reflect(toLight, normal), incident), 1e-30), clPhong.specular_power);
  vec3 direct = clPhong.light_color * cosine * color + clPhong.specular_color * highlight;
  return clPhong.ambient_color * color + (cosine > 0.0 ? direct * attenuation : vec3(0.0));
}
`;

/**
 * @param {Description.Phong} phong
 * @param {AnchorFactory} createAnchor
 * @returns {ShaderPatch}
 */
export function createPhongPatch(phong, createAnchor) {
  const vector = new THREE.Vector3(...phong.light_vector);
  const matrix = phong.is_point
    ? new THREE.Matrix4().setPosition(vector)
    : new THREE.Matrix4().lookAt(vector, new THREE.Vector3(), THREE.Object3D.DEFAULT_UP);
  const anchor = createAnchor(phong.light_node, matrix);
  const clPhongLight = {
    get value() {
      return phong.is_point ? getPosition(anchor) : getZAxis(anchor);
    },
  };
  return {
    declarations: [PHONG_GLSL],
    uniforms: { clPhong: { value: phong }, clPhongLight },
    surface: "outgoingLight = clComputePhong(diffuseColor.rgb, clPosition, clSmoothNormal, clRay.direction);",
  };
}
