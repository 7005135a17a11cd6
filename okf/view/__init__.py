"""The page on which people read and review a vault."""
