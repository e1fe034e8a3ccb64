"""Settings, records, the Arrow schemas and errors. Imports no other package of inshuman."""
