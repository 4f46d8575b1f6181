"""Running a bundle: the engine and its results."""
