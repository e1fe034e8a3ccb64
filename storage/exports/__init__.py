"""The directory that an export is written to, and each trainer's layout."""
