"""Compiles calls of Triton kernels for a GPU that need not be present. Warpfleet runs this with the user's Python."""
