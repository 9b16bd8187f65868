"""`cubelight demo`: a small scene, built in code, that shows every feature."""
