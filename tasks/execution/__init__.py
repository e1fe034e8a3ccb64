"""What every stage runs with: its context, the photo library and the executor."""
