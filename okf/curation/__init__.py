"""Keep memories true: review, drift, verification, links, moves and purges."""
