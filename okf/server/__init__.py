"""The MCP server: parse arguments, call the library, format the result."""

from okf.server.app import Server

__all__ = ["Server"]
