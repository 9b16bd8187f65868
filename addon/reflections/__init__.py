"""The skybox, chrome and dynamic cubemaps."""
