"""Import, export and adopt."""
