# Your own legged robot, named by env.path: follow a commanded velocity.
schema: dpi_cli.tasks.robots.settings:WalkSettings
horizon: 250
eval_horizon: 500
action: {mode: offset}
randomize: {delay: [0, 0.016], push: 0.6, mass: [0.95, 1.1], friction: [0.7, 1.2]}
