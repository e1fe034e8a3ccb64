"""The `screen` stage: skips the inputs that would give no good pair, and admits the others to the store."""
