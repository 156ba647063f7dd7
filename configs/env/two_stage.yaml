# The two-stage example on which plain AggreVaTe diverges, scored exactly.
schema: dpi_cli.tasks.builtin.settings:TwoStageSettings
