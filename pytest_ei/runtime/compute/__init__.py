"""Devices, kernels and memory: how arithmetic is carried out, whatever it is for."""
