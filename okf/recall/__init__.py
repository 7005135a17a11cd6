"""Memories that arrive unasked, and rule files for people without okf."""
