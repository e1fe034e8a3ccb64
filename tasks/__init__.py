"""The stages of a build, as plain typed functions."""
