"""The rules of MinAtar 1.0 (Young and Tian 2019) as kernels, which borrow the state of the package's own games."""
