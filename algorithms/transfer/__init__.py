"""The parts of OMPO and DARC, which learn from a source domain too."""
