"""Index and rank memories.

The rest of okf starts at `service`, which opens a `snapshot` or answers a request with the types in `values`. A request
passes through `run` (the steps), `query` (parsing), `clauses` (lookups), `scoring`, `boosts` and `snippets`. `engine`
and `sync` keep the index equal to the notes of one of the `sources`. docs/internals.md has the design.
"""
