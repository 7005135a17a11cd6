"""Keys to paths, locking, atomic writes and history. The only code that writes in a vault."""
