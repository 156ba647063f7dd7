"""The settings of a search itself."""

from typing import Annotated, Literal

from msgspec import Meta

from dpi_cli.settings.base import Settings, about


class SearchSettings(Settings, frozen=True, kw_only=True):
    trials: Annotated[int, Meta(ge=1, le=1000), about("Settings to try. A larger number extends a search.")] = 40
    sampler: Annotated[Literal["tpe", "random"], about("Optuna's sampler.")] = "tpe"
    sampler_seed: Annotated[int, Meta(ge=0, lt=2**32), about("The sampler's randomness derives from it.")] = 0
    prune: Annotated[bool, about("Stop the poorer half of the trials at each stage.")] = True
    fresh_seeds: Annotated[
        int, Meta(ge=0, le=100), about("Seeds on which the winner is compared with the defaults.")
    ] = 10
