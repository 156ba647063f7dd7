# Your own arm, named by env.path: bring its tip to a goal.
schema: dpi_cli.tasks.robots.settings:ReachSettings
horizon: 100
eval_horizon: 200
action: {mode: delta}
