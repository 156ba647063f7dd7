"""Settings of the natural-gradient step, wherever it is used."""

from typing import Annotated

from dpi_cli.settings.base import Positive, Repeats, Settings, about


class NaturalGradientSettings(Settings, frozen=True, kw_only=True):
    steps: Annotated[Repeats, about("Natural-gradient steps that share the trust region (the paper's k).")] = 1
    cg_steps: Annotated[Repeats, about("Conjugate-gradient iterations in each step.")] = 15
    damping: Annotated[Positive, about("Added to the Fisher matrix's diagonal.")] = 0.01
    fisher_samples: Annotated[Repeats, about("At most this many states estimate the Fisher matrix.")] = 500
