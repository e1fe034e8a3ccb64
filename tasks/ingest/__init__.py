"""Lists the inputs in directories and list files, and decodes them to sRGB pixels."""
