"""Retrieval quality and speed of okf and its peers, all through one MCP client."""
