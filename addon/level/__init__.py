"""Export Level: gather one engine-neutral description, and pass it to the writer of an engine."""
