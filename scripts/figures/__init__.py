"""The figures of the two papers, from real runs. `make figures` runs this package."""
