"""Find the guards that a tool call would break: the commands that it runs, and the files and symbols that it edits."""
