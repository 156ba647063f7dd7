"""Settings of `env=two_stage`."""

from typing import Annotated, ClassVar

from dpi_cli.settings.base import EnvSettings, NonNegative, Number, about


class TwoStageSettings(EnvSettings, frozen=True, kw_only=True):
    """The example of Convergence of Value Aggregation, section 4, on which the last policy can diverge."""

    builder: ClassVar[str] = "dpi_cli.tasks.two_stage:TwoStage"

    theta: Annotated[Number, about("The stability constant: the second state is theta x the first action.")] = 10.0
    noise: Annotated[NonNegative, about("Standard deviation of noise added to the second state.")] = 0.0

    def default_algorithm(self) -> str:
        return "aggrevate"
