# A random finite MDP, scored exactly. Each seed draws its own.
schema: dpi_cli.tasks.builtin.settings:GarnetSettings
