"""Statistics, figures and tables, made from records alone."""
