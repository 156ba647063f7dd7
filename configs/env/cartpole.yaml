# Balance a pole on a cart, with a continuous force.
schema: dpi_cli.tasks.builtin.settings:CartpoleSettings
cost:
  position: {weight: 1.0}
  velocity: {weight: 0.1}
  angle: {weight: 10.0}
  angle_rate: {weight: 0.1}
action_weight: 0.01
