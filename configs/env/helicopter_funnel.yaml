# Fly a helicopter sideways round a circle, nose in.
schema: dpi_cli.settings.builtin_envs:HelicopterSettings
manoeuvre: funnel
velocity_weight: 0.01
position_weight: 10.0
attitude_weight: 10.0
