"""Parse, edit and validate the text of memories: frontmatter, Markdown and links. Nothing here touches a file."""
