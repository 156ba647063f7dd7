"""One module per subcommand, each with `add_arguments` and `run`. Heavy imports wait until `run`."""

import pkgutil


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]
