"""Gymnasium's v5 robots in a source and a target domain, after Luo et al. (2024), the study of OMPO."""
