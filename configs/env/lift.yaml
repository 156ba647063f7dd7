# Your own arm and gripper, named by env.path: pick up an object and bring it to a goal.
schema: dpi_cli.tasks.robots.settings:LiftSettings
horizon: 75
eval_horizon: 125
action: {mode: delta}
