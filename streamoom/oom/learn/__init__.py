"""Estimation of an OOM from a fixed text: the learning equations, ES and CLG."""
