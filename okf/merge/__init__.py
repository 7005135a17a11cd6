"""Memories across branches: merges, changes, and the search of other branches."""
