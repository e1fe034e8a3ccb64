"""The `publish` stage: writes the pairs as the next version."""
