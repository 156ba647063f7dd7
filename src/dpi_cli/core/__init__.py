"""The interfaces that tasks, policies and algorithms share."""
