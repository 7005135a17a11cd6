"""Keep a vault's files: keys, locking, atomic writes and history. No other package writes in a vault."""
