/** The sky, drawn with its fog behind everything else. */

import * as THREE from "three";
import { joinDeclarations, joinUniforms } from "./shader-patch.js";
import { computeWorldToBox } from "./transforms.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { Assets } from "./assets.js"
 * @import { Atmosphere } from "./atmosphere.js"
 */

const VERTEX_GLSL = /* glsl */ `
out vec3 clViewPosition;

void main() {
  // The point at a depth of 1. This holds for both projections, and with an oblique near plane.
  vec2 offset = (projectionMatrix * vec4(0.0, 0.0, -1.0, 1.0)).xy;
  clViewPosition = vec3((position.xy - offset) / vec2(projectionMatrix[0].x, projectionMatrix[1].y), -1.0);
  gl_Position = vec4(position.xy, 1.0, 1.0);
}
`;

/** @param {Description.Level} description */
const createFragmentGlsl = ({ sky, fog }) => /* glsl */ `
in vec3 clViewPosition;
uniform sampler2D clBackground, clLighting;
uniform vec2 clStrengths;
uniform mat4 clWorldToCube;
uniform vec3 clCubeCenter;

void main() {
  ClRay ray = clGetViewRay(clViewPosition);
  ray.length = 1e5;
  vec3 direction = ray.direction;
  bool isBackground = !clIsMirrorPass();
  if (${!!sky.cube}) {
    vec2 span = clIntersectBox(clWorldToCube, ray.origin, direction);
    isBackground = span.y > max(span.x, 0.0);
    if (isBackground) direction = normalize(ray.origin + direction * span.y - clCubeCenter);
  }
  vec3 color = isBackground
    ? textureLod(clBackground, equirectUv(direction), 0.0).rgb * clStrengths.x
    : textureLod(clLighting, equirectUv(direction), 0.0).rgb * clStrengths.y;
  if (${!!fog?.affects_sky}) {
    vec4 fog = clComputeSkyFog(ClRay(clViewpoint, ray.direction, ray.length));
    color = mix(color, fog.rgb, fog.a);
  }
  vec4 volumes = clIntegrateFogVolumes(ray, clGetSegmentStart(ray));
  gl_FragColor = vec4(min(color * volumes.a + volumes.rgb, 65000.0), 1.0);
}
`;

/**
 * @param {Description.Level} description
 * @param {Assets} assets
 * @param {Atmosphere} atmosphere
 */
export function createSky(description, assets, atmosphere) {
  const { background, lighting, cube } = description.sky;
  const patches = [atmosphere.createPatch(true)];
  const material = new THREE.ShaderMaterial({
    vertexShader: VERTEX_GLSL,
    fragmentShader: `#include <common>\n${joinDeclarations(patches)}${createFragmentGlsl(description)}`,
    uniforms: {
      ...joinUniforms(patches),
      clBackground: { value: assets.getPanorama(background) },
      clLighting: { value: assets.getPanorama(lighting) },
      clStrengths: { value: [background.strength, lighting.strength] },
      clWorldToCube: { value: cube ? computeWorldToBox(cube) : new THREE.Matrix4() },
      clCubeCenter: { value: cube?.center ?? [0, 0, 0] },
    },
    depthWrite: false,
  });
  return Object.assign(new THREE.Mesh(new THREE.PlaneGeometry(2, 2), material), {
    name: "Sky",
    frustumCulled: false,
    // After the opaque meshes, so that the depth test rejects the covered pixels.
    renderOrder: Number.MAX_SAFE_INTEGER,
    raycast: () => {},
  });
}
