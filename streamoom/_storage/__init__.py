"""Saved state: its declaration, its checks, its upgrades and its file format."""
