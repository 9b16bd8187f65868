"""Reading and writing cubemap files. Blender is loaded only for image files and block compression."""
