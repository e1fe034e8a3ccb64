"""Image analysis that several stages share: network outputs, mask operations, alignment and perceptual hashes."""
