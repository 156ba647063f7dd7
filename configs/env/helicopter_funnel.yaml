# Fly a helicopter sideways round a circle, nose in.
schema: dpi_cli.tasks.builtin.settings:HelicopterSettings
manoeuvre: funnel
velocity_weight: 0.01
position_weight: 10.0
attitude_weight: 10.0
