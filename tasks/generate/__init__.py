"""The `generate` stage: sends the pending jobs to the generator."""
