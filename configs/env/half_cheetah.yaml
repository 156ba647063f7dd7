# MuJoCo's half cheetah: run upright at 4 m/s.
schema: dpi_cli.tasks.builtin.settings:LocomotionSettings
body: HalfCheetah-v5
frame_skip: 5
horizon: 100
cost:
  speed: {weight: 1.0, target: 4.0}
  # Without this the cheetah runs on its back.
  pitch: {weight: 10.0}
action_weight: 0.05
