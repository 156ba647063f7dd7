"""`aggrevated_neural`: value gradients through a neural model."""
