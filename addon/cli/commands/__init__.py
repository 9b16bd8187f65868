"""One module for each command. A command on scenes defines `COMMAND`, a subclass of `SceneCommand`."""
