"""`dpi tune`: from its words to a search, and the search on Hydra's launchers."""
