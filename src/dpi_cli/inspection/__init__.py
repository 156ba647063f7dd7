"""Looking at a problem before training, and at a policy after it."""
