# Imitate an expert: follow the leader on the distance to its action. With algo.mixing=1, behaviour cloning.
schema: dpi_cli.algorithms.imitation.settings:DaggerSettings
