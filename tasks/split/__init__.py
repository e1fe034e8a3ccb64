"""The `split` stage: assigns each photo to train or test, with every photo that it is linked to."""
