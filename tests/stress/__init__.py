"""Crash, concurrency and limit trials. `python -m tests.stress` runs the long versions."""
