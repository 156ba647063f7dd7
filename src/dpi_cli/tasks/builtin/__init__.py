"""The papers' tasks."""
