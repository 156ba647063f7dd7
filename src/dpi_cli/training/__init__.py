"""The only training loop: collect, step, record, checkpoint."""
