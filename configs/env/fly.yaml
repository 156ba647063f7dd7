# Your own multirotor, named by env.path: fly to a goal and hover.
schema: dpi_cli.tasks.robots.settings:FlySettings
horizon: 150
eval_horizon: 600
action: {mode: offset}
