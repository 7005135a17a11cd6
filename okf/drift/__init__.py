"""Report what changes of the code have put in doubt: memories, and the references in instructions files."""
