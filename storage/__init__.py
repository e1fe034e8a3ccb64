"""The versioned store: files, records, shards and the cache."""
