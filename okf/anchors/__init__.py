"""Tie memories to the project's code: anchors, checks and symbols."""
