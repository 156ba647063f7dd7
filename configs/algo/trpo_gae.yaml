# The model-free baseline: TRPO with GAE and a trust-region critic.
schema: dpi_cli.algorithms.trpo.settings:TrpoSettings
