"""Unattended runs: build, train, evaluate and promote, as a job file says."""
