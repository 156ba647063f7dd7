"""The environments of robust policy optimisation (Dual Policy Iteration, sections 5 and 6.3)."""

from typing import NamedTuple

from dpi_cli.core.keys import Purpose, derive_key, host_generator
from dpi_cli.core.task import NOMINAL, Task, Variant
from dpi_cli.errors import UserError
from dpi_cli.runs.settings import VariantSettings
from dpi_cli.tasks.probe import inert_parameters


class Variants(NamedTuple):
    train: tuple[Variant, ...]
    test: tuple[Variant, ...]
    notes: tuple[str, ...] = ()
    """What the user should be told of them."""


def draw_variants(task: Task, settings: VariantSettings, seed: int) -> Variants:
    """Log-uniform factors. Test variants have their own stream, so a seed's are the same however many it trains on."""
    if not (settings.train or settings.test):
        return Variants(NOMINAL, ())
    if not (names := task.parameter_names()):
        raise UserError("This environment has no physical parameters to vary. Drop variants=.")
    inert = inert_parameters(task)
    no_effect = f"A change of {' or '.join(inert)} made no difference to episodes of random actions"
    if inert == names:
        raise UserError(f"{no_effect}, so all variants would be the same. Drop variants=.")

    def draw(stream: int, count: int) -> tuple[Variant, ...]:
        exponents = host_generator(derive_key(seed, stream, Purpose.VARIANTS)).uniform(-1, 1, (count, len(names)))
        return tuple(dict(zip(names, factors, strict=True)) for factors in (settings.spread**exponents).tolist())

    return Variants(draw(0, settings.train) or NOMINAL, draw(1, settings.test), (f"{no_effect}.",) if inert else ())
