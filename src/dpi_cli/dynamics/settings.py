"""Settings of the dynamics models."""

from typing import Annotated, ClassVar

from msgspec import Meta

from dpi_cli.settings.base import Count, Positive, Repeats, Settings, Widths, about

Hidden = Annotated[Widths, Meta(min_length=1), about("Widths of the hidden layers.")]
StepSize = Annotated[float, Meta(gt=0, le=1)]


class ModelSettings(Settings, frozen=True, kw_only=True):
    """A group of these, in the settings of `aggrevated_ilqg`, is a model that `algo.model` can name."""

    builder: ClassVar[str]
    """`module:name` of the `DynamicsModel`."""


class LinearModelSettings(ModelSettings, frozen=True, kw_only=True):
    builder: ClassVar[str] = "dpi_cli.dynamics.linear:LinearModel"

    batches: Annotated[Repeats, about("The newest batches that the fit uses.")] = 2
    prior_strength: Annotated[Positive, about("How many samples the one fit to all time steps is worth.")] = 0.5


class NetworkModelSettings(ModelSettings, frozen=True, kw_only=True):
    builder: ClassVar[str] = "dpi_cli.dynamics.neural:NeuralDynamics"

    hidden: Annotated[Widths, about("Widths of the hidden layers.")] = (128, 128, 128)
    updates: Annotated[Repeats, about("Adam steps in each iteration.")] = 100
    batch_size: Annotated[Repeats, about("Transitions in each Adam step.")] = 128
    learning_rate: Annotated[Positive, about("Adam's step size.")] = 2e-3
    memory: Annotated[Count, about("The newest transitions that are kept.")] = 50_000


class WorldModelSettings(Settings, frozen=True, kw_only=True):
    hidden: Hidden = (128, 128, 128)
    members: Annotated[int, Meta(ge=1, le=32), about("Networks in the ensemble.")] = 1
    updates: Annotated[Repeats, about("Gradient steps in each iteration.")] = 45
    batch_size: Annotated[Repeats, about("Transitions in each gradient step, for each member.")] = 256
    learning_rate: Annotated[StepSize, about("The optimiser's step size.")] = 7e-3
    memory: Annotated[int, Meta(ge=100, le=10**7), about("The newest transitions that are kept.")] = 100_000
