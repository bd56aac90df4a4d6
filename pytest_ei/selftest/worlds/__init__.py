"""The worlds, by the checks that they test. Each module has `worlds(folder)`."""
