# Imitate an expert: follow the leader on its cost-to-go.
schema: dpi_cli.algorithms.imitation.settings:AggrevateSettings
