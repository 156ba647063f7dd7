"""Settings of the built-in continuous tasks."""

from typing import Annotated, ClassVar, Literal

from dpi_cli.settings.base import Count, Horizon, NonNegative, Positive, about
from dpi_cli.settings.known_cost import CostedSettings

EpisodeSteps = Annotated[Horizon, about("Steps in an episode.")]
ActionWeight = Annotated[NonNegative, about("Cost of the squared action.")]


class CartpoleSettings(CostedSettings, frozen=True, kw_only=True):
    """Balance a pole on a cart with a continuous force."""

    builder: ClassVar[str] = "dpi_cli.tasks.cartpole:Cartpole"

    horizon: EpisodeSteps = 100
    cart_mass: Annotated[Positive, about("Kilograms.")] = 1.0
    pole_mass: Annotated[Positive, about("Kilograms.")] = 0.1
    pole_length: Annotated[Positive, about("Metres, end to end.")] = 1.0
    action_weight: ActionWeight


class HelicopterSettings(CostedSettings, frozen=True, kw_only=True):
    """Fly the Abbeel-Coates helicopter model."""

    builder: ClassVar[str] = "dpi_cli.tasks.helicopter:Helicopter"
    has_own_cost: ClassVar[bool] = True

    manoeuvre: Annotated[Literal["hover", "funnel"], about("What to fly.")]
    horizon: EpisodeSteps = 100
    mass: Annotated[Positive, about("Kilograms.")] = 5.0
    gusts: Annotated[NonNegative, about("Standard deviation of the random force and torque.")] = 0.1
    velocity_weight: Annotated[NonNegative, about("Cost of the squared velocity error.")] = 1.0
    position_weight: Annotated[NonNegative, about("Cost of the squared position error.")] = 1.0
    rate_weight: Annotated[NonNegative, about("Cost of the squared body-rate error.")] = 1.0
    attitude_weight: Annotated[NonNegative, about("Cost of the squared attitude error.")] = 1.0
    action_weight: ActionWeight = 1000.0

    def default_algorithm(self) -> str:
        return "aggrevated_ilqg"  # the neural method's exploration noise is too coarse for this task


class LocomotionSettings(CostedSettings, frozen=True, kw_only=True):
    """Move one of Gymnasium's MuJoCo bodies at a target speed."""

    builder: ClassVar[str] = "dpi_cli.tasks.locomotion:Locomotion"

    body: Annotated[Literal["Swimmer-v5", "Hopper-v5", "HalfCheetah-v5"], about("The Gymnasium body.")]
    horizon: EpisodeSteps
    frame_skip: Annotated[Count, about("Physics steps in one control period.")]
    action_weight: ActionWeight
