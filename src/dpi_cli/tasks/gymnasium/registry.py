"""What Gymnasium's registry says of an id. Settings are checked through this, so it imports no JAX."""

import gymnasium

from dpi_cli.settings import user_code


def defining_modules(name: str) -> list[str]:
    """The module that holds a registered environment's class, which need not be the one that registers it."""
    entry_point = getattr(gymnasium.registry.get(name), "entry_point", None)
    if isinstance(entry_point, str):
        return [user_code.import_module(entry_point.partition(":")[0], "env.id").__name__]
    return [getattr(entry_point, "__module__", "")]
