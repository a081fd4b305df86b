"""Compilation with numba, vector arithmetic, and the arrays that kernels work on."""
