"""The command line: one parser for `cubelight` and `blender --command cubelight`."""
