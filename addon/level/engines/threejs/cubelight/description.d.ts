/** The members of `level.json` that the loader reads. docs/level-format.md defines them. */

type Vector2 = [number, number];
type Vector3 = [number, number, number];
type Matrix = number[];

export interface Bounds {
  minimum: Vector3;
  maximum: Vector3;
}

export interface Box {
  center: Vector3;
  size: Vector3;
  rotation: number;
}

export interface LightmapCell {
  atlas: number;
  scale: Vector2;
  offset: Vector2;
}

export interface Lod {
  group: string;
  level: number;
  distance: number;
}

export interface Node {
  name: string;
  kind: "MESH" | "COLLISION" | "EMPTY" | "LIGHT" | "CAMERA";
  matrix: Matrix;
  mobility: "STATIC" | "STATIONARY" | "MOVABLE";
  materials: number[];
  bounds: Bounds | null;
  lightmap: LightmapCell | null;
  back_of: number | null;
  lod: Lod | null;
  probe: number | null;
  is_fogged: boolean;
  is_visible: boolean;
  casts_shadow: boolean;
}

export interface Panorama {
  file: string;
  width: number;
  strength: number;
}

export interface Chrome {
  panorama: Panorama;
  is_dynamic: boolean;
  amount: number;
  ambient_color: Vector3;
  reflection_color: Vector3;
  keep_material: boolean;
  roughness: number;
  fresnel: number;
  box: Box | null;
  origin: Vector3;
}

export interface Blend {
  source_factor: string;
  destination_factor: string;
  operator: string;
  clip: number | null;
  is_unlit: boolean;
  is_filter: boolean;
  blend_factor: Vector3;
  second_color: Vector3;
  second_alpha: number;
  opacity: number;
}

export interface Phong {
  ambient_color: Vector3;
  light_color: Vector3;
  specular_color: Vector3;
  specular_power: number;
  is_point: boolean;
  light_vector: Vector3;
  radius: number;
  light_node: number | null;
}

export interface Material {
  phong: Phong | null;
  chrome: Chrome | null;
  mirror: number | null;
  blend: Blend | null;
  is_fogged: boolean;
}

export interface Atlas {
  file: string;
  direction_file: string | null;
}

export interface LightVolume {
  bounds: Bounds;
  counts: Vector3;
  indirect_file: string;
  direct_file: string;
}

export interface Light {
  name: string;
  type: "SUN" | "POINT" | "SPOT" | "AREA";
  is_baked: boolean;
  node: number;
  matrix: Matrix;
  color: Vector3;
  intensity: number;
  casts_shadow: boolean;
  radius: number;
  range: number | null;
  inner_angle: number;
  outer_angle: number;
  size: Vector2;
}

export interface Sky {
  background: Panorama;
  lighting: Panorama;
  color: Vector3 | null;
  cube: Box | null;
}

export interface ReflectionProbe {
  position: Vector3;
  panorama: Panorama;
  box: Box;
  is_interior: boolean;
}

export interface Fog {
  kind: "DISTANCE" | "EXPONENTIAL" | "EXPONENTIAL_SQUARED" | "HEIGHT";
  color: Vector3;
  start: number;
  range: number;
  density: number;
  height: number;
  height_falloff: number;
  max_opacity: number;
  cutoff_distance: number;
  second_density: number;
  second_height_falloff: number;
  second_height_offset: number;
  directional_color: Vector3;
  directional_exponent: number;
  directional_start: number;
  to_sun: Vector3;
  affects_sky: boolean;
  horizon: number;
}

export interface FogVolume {
  shape: "BOX" | "SPHERE" | "MESH";
  matrix: Matrix;
  color: Vector3;
  density: number;
  lit: number;
  base_height: number;
  height_falloff: number;
  softness: number;
  noise: number;
  noise_size: number;
  drift: Vector3;
}

export interface Mirror {
  node: number;
  center: Vector3;
  normal: Vector3;
  tangent: Vector3;
  strength: number;
  tint: Vector3;
  blend: "MIX" | "ADD" | "MULTIPLY" | "SCREEN";
  blur: number;
  fresnel: number;
  ior: number;
  refraction: number;
  distortion: number;
  distortion_source: "SURFACE" | "TEXTURE" | "BUMP_MAP" | "NORMAL_MAP" | "RIPPLES";
  distortion_scale: number;
  distortion_file: string | null;
  ripple_speed: number;
  excluded_nodes: number[];
  reflects_sky: boolean;
  fade: number;
}

export interface Camera {
  name: string;
  node: number | null;
  matrix: Matrix;
  projection: "PERSPECTIVE" | "ORTHOGRAPHIC";
  aspect_ratio: number;
  vertical_fov: number;
  orthographic_height: number;
  keeps_width: boolean;
  shift: Vector2;
  near: number;
  far: number;
}

export interface Display {
  lut_file: string;
  lut_size: number;
  lut_toe: number;
  lut_stops: number;
}

export interface Animation {
  current_time: number;
}

export interface Level {
  schema: number;
  name: string;
  model_file: string;
  time: number;
  bounds: Bounds;
  nodes: Node[];
  materials: Material[];
  camera: Camera;
  display: Display;
  sky: Sky;
  atlases: Atlas[];
  light_volumes: LightVolume[];
  lights: Light[];
  probes: ReflectionProbe[];
  fog: Fog | null;
  fog_volumes: FogVolume[];
  mirrors: Mirror[];
  animation: Animation | null;
}
