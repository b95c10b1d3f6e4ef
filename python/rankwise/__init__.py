"""Rankwise for Python. `rankwise sim script.py` loads it by itself; scripts import nothing."""
