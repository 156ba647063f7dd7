"""The environments of robust policy optimisation (Dual Policy Iteration, sections 5 and 6.3)."""

from typing import NamedTuple

from dpi_cli.core.keys import Purpose, derive_key, host_generator
from dpi_cli.core.task import NOMINAL, Task, Variant
from dpi_cli.errors import UserError
from dpi_cli.runs.settings import VariantSettings


class Variants(NamedTuple):
    train: tuple[Variant, ...]
    test: tuple[Variant, ...]


def draw_variants(task: Task, settings: VariantSettings, seed: int) -> Variants:
    """Log-uniform factors. Test variants have their own stream, so a seed's are the same however many it trains on."""
    names = task.parameter_names()
    if not names and (settings.train or settings.test):
        raise UserError("This environment has no physical parameters to vary. Drop variants=.")

    def draw(stream: int, count: int) -> tuple[Variant, ...]:
        exponents = host_generator(derive_key(seed, stream, Purpose.VARIANTS)).uniform(-1, 1, (count, len(names)))
        return tuple(dict(zip(names, factors, strict=True)) for factors in (settings.spread**exponents).tolist())

    return Variants(draw(0, settings.train) or NOMINAL, draw(1, settings.test))
