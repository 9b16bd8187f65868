/** Perlin noise with the hash and the gradients of Blender's Noise Texture, so that patterns line up. */

export const NOISE_GLSL = /* glsl */ `
#define CL_ROTATE(value, bits) (((value) << bits) | ((value) >> (32u - bits)))

// Bob Jenkins' lookup3 hash of the first "count" components of "key".
uint clHash(uvec4 key, uint count) {
  uvec3 h = uvec3(0xdeadbeefu + (count << 2u) + 13u) + key.xyz;
  if (count == 4u) {
    h.x -= h.z; h.x ^= CL_ROTATE(h.z, 4u); h.z += h.y;
    h.y -= h.x; h.y ^= CL_ROTATE(h.x, 6u); h.x += h.z;
    h.z -= h.y; h.z ^= CL_ROTATE(h.y, 8u); h.y += h.x;
    h.x -= h.z; h.x ^= CL_ROTATE(h.z, 16u); h.z += h.y;
    h.y -= h.x; h.y ^= CL_ROTATE(h.x, 19u); h.x += h.z;
    h.z -= h.y; h.z ^= CL_ROTATE(h.y, 4u); h.y += h.x;
    h.x += key.w;
  }
  h.z ^= h.y; h.z -= CL_ROTATE(h.y, 14u);
  h.x ^= h.z; h.x -= CL_ROTATE(h.z, 11u);
  h.y ^= h.x; h.y -= CL_ROTATE(h.x, 25u);
  h.z ^= h.y; h.z -= CL_ROTATE(h.y, 16u);
  h.x ^= h.z; h.x -= CL_ROTATE(h.z, 4u);
  h.y ^= h.x; h.y -= CL_ROTATE(h.x, 14u);
  h.z ^= h.y; h.z -= CL_ROTATE(h.y, 24u);
  return h.z;
}

float clDotGradient(uint hash, vec4 offset, uint dimensions) {
  uint h = hash & (dimensions == 4u ? 31u : 15u);
  vec3 terms = dimensions == 4u
    ? vec3(h < 24u ? offset.x : offset.y, h < 16u ? offset.y : offset.z, h < 8u ? offset.z : offset.w)
    : vec3(h < 8u ? offset.x : offset.y, h < 4u ? offset.y : h == 12u || h == 14u ? offset.x : offset.z, 0.0);
  return dot(terms, 1.0 - 2.0 * vec3(uvec3(h, h >> 1u, h >> 2u) & 1u));
}

// Three octaves, from 0 to 1. With 3 dimensions, position.w must be 0.
float clComputeNoise(vec4 position, uint dimensions) {
  float sum = 0.0;
  for (uint index = 0u; index < 3u << dimensions; index++) {
    float frequency = float(1u << (index >> dimensions));
    uvec4 corner = uvec4(index, index >> 1u, index >> 2u, dimensions == 4u ? index >> 3u : 0u) & 1u;
    vec4 cell = floor(position * frequency), t = position * frequency - cell;
    vec4 fade = t * t * t * (t * (t * 6.0 - 15.0) + 10.0), weight = mix(1.0 - fade, fade, vec4(corner));
    float value = clDotGradient(clHash(uvec4(ivec4(cell)) + corner, dimensions), t - vec4(corner), dimensions);
    sum += value * weight.x * weight.y * weight.z * weight.w / frequency;
  }
  return 0.5 + sum * (dimensions == 4u ? 0.8344 : 0.982) * 0.5 / 1.75;
}

// The Color output of a 4D Noise Texture: green and blue are the same noise at hashed offsets.
vec3 clComputeColorNoise(vec4 position) {
  vec3 color;
  for (int channel = 0; channel < 3; channel++) {
    vec4 offset = vec4(0.0);
    for (int axis = 0; axis < 4 && channel > 0; axis++) {
      uvec4 key = uvec4(floatBitsToUint(vec2(channel + 3, axis)), 0u, 0u);
      offset[axis] = 100.0 + 100.0 * float(clHash(key, 2u)) / 4294967295.0;
    }
    color[channel] = clComputeNoise(position + offset, 4u);
  }
  return color;
}

vec3 clToBlenderAxes(vec3 vector) {
  return vec3(vector.x, -vector.z, vector.y);
}
`;
