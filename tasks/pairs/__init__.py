"""The `gates` stage: aligns each composite, runs the gates, and makes its two pairs."""
