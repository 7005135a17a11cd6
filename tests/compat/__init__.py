"""What each release promised: its interfaces, and a vault that it wrote."""
