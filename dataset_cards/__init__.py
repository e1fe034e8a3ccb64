"""The dataset card, plots and metadata that describe a version."""
