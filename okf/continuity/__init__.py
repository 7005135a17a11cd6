"""Carry work from one conversation to the next: briefings, handoffs and captures."""
