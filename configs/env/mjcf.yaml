# Your own MuJoCo model, named by env.path, with a cost in env.cost.
schema: dpi_cli.tasks.mujoco.settings:MjcfSettings
