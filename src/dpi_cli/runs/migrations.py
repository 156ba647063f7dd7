"""Reading what earlier releases stored."""

import re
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
            if module == "neural":
                group.pop("expert_kl", None)
                # The earlier defaults give way to the present ones, so that the same command still continues the run.
                for key, default in (("trace_decay", 0.85), ("final_entropy", -1.0)):
                    if group.get(key) == default:
                        del group[key]
    return config


def migrated_row(row: dict[str, Any]) -> dict[str, Any]:
    """Format version 1 scored an evaluation by those of its episodes that did not fail."""
    for prefix in ("eval_", "test_"):
        if f"{prefix}failed_episodes" in row and f"{prefix}surviving_cost" not in row:
            counts = (f"{prefix}steps", f"{prefix}failed_episodes")
            scores = dict.fromkeys(key for key in row if key.startswith(prefix) and key not in counts)
            row = row | scores | {f"{prefix}surviving_cost": row.get(f"{prefix}cost")}
    return row


def migrated_cursor(arrays: dict[str, Any], template: dict[str, Any]) -> dict[str, Any]:
    """Format version 1 kept room for an episode's actions by the declared time limit, not the measured one."""
    names = [name for name in arrays.keys() & template.keys() if re.fullmatch(r"cursor\.(.*\.)?actions", name)]
    return arrays | {name: arrays[name][:, : template[name].shape[1]] for name in names}
