"""Other tools' results as rows beside ours: Stable-Baselines3's logs, Weights & Biases exports and plain CSV files."""
