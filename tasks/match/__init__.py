"""The `match` stage: chooses the scenes for each people photo."""
