"""The training loop, and the directory in which it keeps a run."""
