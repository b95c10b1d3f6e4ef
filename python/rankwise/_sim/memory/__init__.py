"""Watches tensors that hold never-written bytes, or that a pending operation is using."""
