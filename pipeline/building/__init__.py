"""What writes to a dataset: adding records, mending, compacting and committing."""
