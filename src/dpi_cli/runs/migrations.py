"""Reading what earlier releases stored."""

from typing import Any

MOVED_IN_FORMAT_2 = {
    "builtin_envs": "tasks.builtin.settings",
    "garnet:GarnetSettings": "tasks.builtin.settings",
    "two_stage": "tasks.builtin.settings",
    "gym": "tasks.gymnasium.settings",
    "mjcf": "tasks.mujoco.settings",
    "garnet": "algorithms.tabular.settings",
    "ilqg": "algorithms.ilqg.settings",
    "imitation": "algorithms.imitation.settings",
    "neural": "algorithms.neural.settings",
    "trpo": "algorithms.trpo.settings",
}
"""Where the schemas under `dpi_cli.settings` went."""


def migrated_config(config: dict[str, Any]) -> dict[str, Any]:
    for group in (config.get("env"), config.get("algo")):
        if isinstance(group, dict) and str(group.get("schema")).startswith("dpi_cli.settings."):
            old = group["schema"].removeprefix("dpi_cli.settings.")
            module, _, name = old.partition(":")
            if new := MOVED_IN_FORMAT_2.get(old, MOVED_IN_FORMAT_2.get(module)):
                group["schema"] = f"dpi_cli.{new}:{name}"
    return config
