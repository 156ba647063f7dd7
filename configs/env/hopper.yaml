# MuJoCo's hopper: hop upright at 1.5 m/s.
schema: dpi_cli.tasks.builtin.settings:LocomotionSettings
body: Hopper-v5
frame_skip: 16
# Four seconds. A policy risks a fall just before the end, where it costs little, so this is longer than it need hop.
horizon: 125
cost:
  speed: {weight: 1.0, target: 1.5}
  # Without these two the cheapest policy dives forward and lies down. Set their weights to 0 for the paper's cost.
  height: {weight: 10.0, target: 1.3}
  pitch: {weight: 10.0}
action_weight: 0.01
