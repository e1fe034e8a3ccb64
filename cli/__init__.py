"""The command line: argument parsing, progress bars and result summaries."""
