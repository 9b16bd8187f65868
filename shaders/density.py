"""The viewport's Lightmap Density shader."""

from collections.abc import Mapping

import gpu

_VERTEX = """
void main()
{
  gl_Position = view * vec4(position, 1.0);
  gl_Position.z -= 2e-6 * gl_Position.w;  /* Depth bias against the viewport's surfaces. */
  texel = uv * map.xw;
  vec3 area = vec3(dot(row0.xyz, area_per_uv), dot(row1.xyz, area_per_uv), dot(row2.xyz, area_per_uv));
  density = 1.0 / max(length(area), 1e-30);
  /* Shade by orientation, so that shapes stay visible at uniform density. */
  vec3 normal = area * density;
  shade = dot(normal * normal, vec3(0.5, 0.72, 1.0));
}
"""

_FRAGMENT = """
void main()
{
  vec3 stops = vec3(row0.w, row1.w, row2.w);
  vec3 tint = mix(LOW, IDEAL, clamp((density - stops.x) / (stops.y - stops.x), 0.0, 1.0));
  tint = mix(tint, HIGH, clamp((density - stops.y) / (stops.z - stops.y), 0.0, 1.0));

  ivec2 size = textureSize(overlaps, 0);
  if (texelFetch(overlaps, clamp(ivec2(texel), ivec2(0), size - 1), 0).r > 0.5) {
    /* Stripes distinguish overlaps from the ramp's orange. */
    tint = OVERLAP * step(4.0, mod(gl_FragCoord.x + gl_FragCoord.y, 12.0));
  }

  /* Fade the grid to its mean where texels are smaller than pixels, to avoid aliasing. */
  vec2 steps = max(abs(dFdx(texel)), abs(dFdy(texel)));
  float contrast = clamp(2.0 - 2.5 * max(steps.x, steps.y), 0.0, 1.0);
  float odd = mod(floor(texel.x) + floor(texel.y), 2.0);
  tint *= clamp(shade, 0.5, 1.0) * mix(1.0, GRID_SHADE, 0.5 + contrast * (odd - 0.5));

  color = vec4(map.x > 0.0 ? tint : (map.y > 0.0 ? MOVABLE : NO_UVS), map.z);
}
"""


def create_density_shader(
    colors: Mapping[str, tuple[float, float, float]], grid_shade: float
) -> gpu.types.GPUShader:
    """`colors` has the keys LOW, IDEAL, HIGH, OVERLAP, MOVABLE and NO_UVS. Densities are in texels per m².

    area_per_uv  a triangle's area vector divided by its UV area
    row0–2       xyz: the matrix from `area_per_uv` to m² per texel; w: the three ramp stops
    map          x: the width, or 0 without a lightmap; y: 1 if movable; z: opacity; w: the height

    The push constants are packed because GPUs guarantee only 128 bytes.
    """
    info = gpu.types.GPUShaderCreateInfo()
    for name, value in colors.items():
        info.define(name, f"vec3{value}")
    info.define("GRID_SHADE", str(grid_shade))
    info.push_constant("MAT4", "view")
    for name in ("row0", "row1", "row2", "map"):
        info.push_constant("VEC4", name)
    info.sampler(0, "FLOAT_2D", "overlaps")
    for slot, (glsl_type, name) in enumerate([("VEC3", "position"), ("VEC2", "uv"), ("VEC3", "area_per_uv")]):
        info.vertex_in(slot, glsl_type, name)
    interface = gpu.types.GPUStageInterfaceInfo("cubelight_density")
    interface.smooth("VEC2", "texel")
    interface.smooth("FLOAT", "density")
    interface.smooth("FLOAT", "shade")
    info.vertex_out(interface)
    info.fragment_out(0, "VEC4", "color")
    info.vertex_source(_VERTEX)
    info.fragment_source(_FRAGMENT)
    return gpu.shader.create_from_info(info)
