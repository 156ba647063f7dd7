"""Hyperparameter search: Optuna proposes settings, trials race over budgets and seeds, and fresh seeds judge."""
