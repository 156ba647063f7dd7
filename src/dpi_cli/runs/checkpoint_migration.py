"""The arrays of a format-1 checkpoint, under the names and in the shapes that the algorithms' states now have."""

import re

import numpy as np

RENAMED = (
    # aggrevated_neural
    (r"^state\.learning\.", "state.actor_critic."),
    (r"\.log_price$", ".log_temperature"),
    (r"\.held$", ".frozen_updates"),
    (r"\.critics\.critic\.units\.", ".critics.normalizer."),
    (r"\.critics\.(critic\.)?(network|optimizer)\.", r".critics.training.\2."),
    (r"\.optimizer\.", ".optimizer_state."),
    (r"\.usual_norm$", ".mean_norm"),
    (r"\.termination\.optimizer_state\.0\.", ".termination.optimizer_state."),
    (r"\.termination\.", ".termination.classifier."),
    (r"\.endings$", ".termination.count"),
    # Both neural models
    (r"\.models\.(network|optimizer_state)\.", r".models.members.\1."),
    (r"\.memory\.", ".replay."),
    (r"\.input_units\.", ".input_normalizer."),
    (r"\.(change|outcome)_units\.", ".target_normalizer."),
    # The linear model and trpo_gae
    (r"\.maps\.slopes$", ".maps.matrices"),
    (r"\.critic\.units\.", ".critic.normalizer."),
)
NEW_COUNTERS = ("nonfinite_total", "nonfinite_streak", "nonfinite_streaks")

Arrays = dict[str, np.ndarray]


def migrate_arrays(arrays: Arrays, template: Arrays) -> Arrays:
    """`template` holds the arrays of a fresh run. What already fits it, as a user's own state does, is kept."""
    if "state.models.state_box.low" in arrays:
        arrays = arrays | _joined_world_model(arrays)
    migrated = {name: array for name, array in template.items() if name.rpartition(".")[2] in NEW_COUNTERS}
    for name, array in arrays.items():
        for pattern, replacement in () if name in template else RENAMED:
            name = re.sub(pattern, replacement, name)
        if (nested := name.replace("state.models.", "state.models.dynamics.")) in template:
            name = nested
        # The one network of aggrevated_ilqg is now an ensemble of one.
        migrated[name] = array[:, None] if name.startswith("state.models.members.") else array
    return migrated | _skip_connection(migrated, template)


def _skip_connection(arrays: Arrays, template: Arrays) -> Arrays:
    """The world model's last layer has gained rows. They start at zero, and the layer's optimiser starts anew."""
    members = "state.models.dynamics.members"
    if not (layers := sum(name.startswith(f"{members}.network.weights.") for name in template)):
        return {}
    changed = {
        name: array
        for name, array in template.items()
        if name.startswith(f"{members}.optimizer_state.layers.{layers - 1}.")
    }
    for name in (f"{members}.{kind}.weights.{layers - 1}" for kind in ("network", "average")):
        rows = template[name].shape[-2] - arrays[name].shape[-2]
        changed[name] = np.pad(arrays[name], ((0, 0), (0, 0), (0, rows), (0, 0)))
    return changed


def _joined_world_model(arrays: Arrays) -> Arrays:
    """Format 1 kept states and actions apart, and the cost as the last entry of an outcome."""

    def joined(*names: str) -> np.ndarray:
        return np.concatenate([arrays[f"state.models.{name}"] for name in names], -1)

    outcomes = joined("memory.rows.outcomes")
    parts = {
        "memory.rows.inputs": joined("memory.rows.observations", "memory.rows.actions"),
        "memory.rows.changes": outcomes[..., :-1],
        "memory.rows.costs": outcomes[..., -1],
        "memory.rows.valid": np.arange(outcomes.shape[1]) < arrays["state.models.memory.added"][:, None],
    }
    for name in ("low", "high"):
        parts[name] = joined(f"state_box.{name}", f"action_box.{name}")
    for name in ("mean", "deviation", "scale"):
        parts[f"input_units.{name}"] = joined(f"state_units.{name}", f"action_units.{name}")
    return {f"state.models.{name}": array for name, array in parts.items()}
