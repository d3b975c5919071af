"""Triton kernels for arrays in CUDA memory."""
