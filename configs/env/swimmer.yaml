# MuJoCo's swimmer: swim at 1 m/s.
schema: dpi_cli.tasks.builtin.settings:LocomotionSettings
body: Swimmer-v5
# Twenty seconds: in a short episode one big stroke beats swimming.
frame_skip: 10
horizon: 200
cost:
  speed: {weight: 1.0, target: 1.0}
action_weight: 0.001
