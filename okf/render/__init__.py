"""Results as JSON and as plain text, for the command and the server alike."""
