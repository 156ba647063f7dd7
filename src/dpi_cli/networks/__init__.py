"""The MLP, its normalisation, its training and its storage."""
