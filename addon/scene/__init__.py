"""Read a scene: what renders, what moves, what emits light, and which files it needs."""
