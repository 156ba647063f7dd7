# Imitate an expert: natural-gradient steps on its cost-to-go.
schema: dpi_cli.algorithms.imitation.settings:AggrevatedSettings
