"""Text to document and back, models, links and validation. No I/O."""
