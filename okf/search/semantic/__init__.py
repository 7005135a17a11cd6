"""Embedding providers, the vector cache, and the vectors of an index."""
