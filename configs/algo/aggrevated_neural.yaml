# Value gradients through a learned neural model, as in SVG, SHAC and Dreamer. Any continuous task.
schema: dpi_cli.algorithms.neural.settings:NeuralSettings
