"""The task language: actions, commands, sensors and conditions, over any simulator with named quantities."""
