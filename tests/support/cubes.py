"""Cubemap fixtures, and reference integrals over the sphere that share no code with the add-on's filters."""

import numpy as np

from cubelight.addon.cube.cubemap import Cubemap


def compute_lookup_vectors(size):
    """The face table of Direct3D, OpenGL and Vulkan, as unit vectors (6, N, N, 3)."""
    s, t = np.meshgrid(*[(np.arange(size) + 0.5) * 2 / size - 1] * 2)
    one = np.ones_like(s)
    table = np.array([(one, -t, -s), (-one, -t, s), (s, one, t), (s, -one, -t), (s, -t, one), (-s, -t, -one)])
    return np.moveaxis(table / np.sqrt(1 + s * s + t * t), 1, -1)


def compute_blender_directions(size):
    return compute_lookup_vectors(size)[..., [0, 2, 1]]


def compute_panorama_directions(width):
    longitude = (0.5 - (np.arange(width) + 0.5) / width) * 2 * np.pi
    polar = (np.arange(width // 2)[:, None] + 0.5) / (width // 2) * np.pi
    components = (np.sin(polar) * np.cos(longitude), np.sin(polar) * np.sin(longitude), np.cos(polar))
    return np.stack(np.broadcast_arrays(*components), axis=-1)


def encode_directions(directions):
    """Return opaque colors that encode `directions` as 0.5 + 0.5 × direction."""
    return np.concatenate([0.5 + 0.5 * directions, np.ones_like(directions[..., :1])], -1).astype(np.float32)


def create_smooth_cubemap(size):
    """Return a smooth asymmetric cubemap, whose edges are continuous in only one face mapping."""
    waves = np.random.default_rng(3).normal(size=(3, 3)) * 2
    return Cubemap(
        encode_directions(0.9 * np.sin(compute_blender_directions(size) @ waves + (0.3, 1.1, 2.0)))
    )


def create_noise_cubemap(size, seed=0):
    return Cubemap(np.random.default_rng(seed).random((6, size, size, 4), np.float32))


def compute_texel_areas(size):
    subdivisions = -(-128 // size)
    cosines = compute_lookup_vectors(size * subdivisions)[0, ..., 0]
    return (cosines**3).reshape(size, subdivisions, size, subdivisions).mean(axis=(1, 3)) * (2 / size) ** 2


def compute_energy(cube):
    return np.einsum("fijc,ij->c", cube.faces, compute_texel_areas(cube.size))


def compute_panorama_energy(pixels):
    height, width = pixels.shape[:2]
    return np.einsum(
        "ijc,i->c", pixels, -np.diff(np.cos(np.linspace(0, np.pi, height + 1))) * 2 * np.pi / width
    )


def compute_reference_ggx(cube, roughness, normals):
    """Return, for each of `normals`, the mean of all texels weighted by D(h) × (n·l), with v = n."""
    lights = compute_blender_directions(cube.size).reshape(-1, 3)
    areas = np.tile(compute_texel_areas(cube.size).ravel(), 6)
    colors, means = cube.faces.reshape(-1, 4).astype(float), []
    for batch in np.array_split(normals, -(-len(normals) // 16)):
        cosines = batch @ lights.T
        weights = np.maximum(cosines, 0) * areas / ((1 + cosines) / 2 * (roughness**4 - 1) + 1) ** 2
        means.append(weights @ colors / weights.sum(axis=1, keepdims=True))
    return np.concatenate(means)
