/** Blender's exposure and view transform, from linear light to the canvas. */

import * as THREE from "three";
import { FullScreenQuad } from "three/addons/postprocessing/Pass.js";

/**
 * @import * as Description from "./description.d.ts"
 * @import { Assets } from "./assets.js"
 */

const FRAGMENT_GLSL = /* glsl */ `
struct Display { float lut_size; float lut_toe; float lut_stops; };
uniform Display display;
uniform sampler2D source, lut;
in vec2 sourceUv;

vec3 sampleSlice(vec2 redGreen, float blue) {
  vec2 uv = (redGreen + 0.5 + vec2(blue * display.lut_size, 0.0)) / vec2(textureSize(lut, 0));
  return textureLod(lut, vec2(uv.x, 1.0 - uv.y), 0.0).rgb;
}

void main() {
  vec3 color = max(textureLod(source, sourceUv, 0.0).rgb, 0.0);
  vec3 texel = min(log2(1.0 + color / display.lut_toe) / display.lut_stops, 1.0) * (display.lut_size - 1.0);
  color = mix(sampleSlice(texel.rg, floor(texel.b)), sampleSlice(texel.rg, ceil(texel.b)), fract(texel.b));
  gl_FragColor = vec4(color, 1.0);
}
`;

/** @param {THREE.RenderTargetOptions} [options] */
export function createLinearTarget(options) {
  return new THREE.WebGLRenderTarget(1, 1, { type: THREE.HalfFloatType, samples: 4, ...options });
}

export class DisplayPass {
  /** Holds the linear image. */
  target = createLinearTarget({ resolveDepthBuffer: false });
  #quad;

  /**
   * @param {Description.Display} display
   * @param {Assets} assets
   */
  constructor(display, assets) {
    const material = new THREE.ShaderMaterial({
      vertexShader: "out vec2 sourceUv;\nvoid main() { sourceUv = uv; gl_Position = vec4(position, 1.0); }",
      fragmentShader: FRAGMENT_GLSL,
      uniforms: {
        display: { value: display },
        source: { value: this.target.texture },
        lut: { value: assets.getTexture(display.lut_file) },
      },
      depthTest: false,
    });
    this.#quad = new FullScreenQuad(material);
  }

  /** @param {THREE.WebGLRenderer} renderer Receives sRGB-encoded values in its current target. */
  render(renderer) {
    this.#quad.render(renderer);
  }

  dispose() {
    this.#quad.material.dispose();
    this.target.dispose();
  }
}
