"""One file for each family of simulators, with any parts of it beside that."""
