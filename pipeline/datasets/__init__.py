"""A dataset on storage, and what reads it."""
