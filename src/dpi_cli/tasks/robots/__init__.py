"""The ready tasks, each of which writes a task in the language from a model's geometry."""
