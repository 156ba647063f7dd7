"""Settings of `env=mjcf`."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import msgspec
from msgspec import Meta

from dpi_cli.errors import UserError
from dpi_cli.settings.base import Horizon, NonNegative, Number, Positive, Settings, about
from dpi_cli.settings.named_entries import Entries, plain_entries
from dpi_cli.tasks.language.settings import LanguageSettings

MJCF_SCHEMA = f"{__name__}:MjcfSettings"

Factors = tuple[Positive, Positive] | None
Seconds = Annotated[float, Meta(ge=0, le=1)]


class RandomizeSettings(Settings, frozen=True, kw_only=True):
    """Each range is drawn from evenly, once for each episode."""

    delay: Annotated[tuple[Seconds, Seconds] | None, about("`[low, high]` seconds until a control takes effect.")] = (
        None
    )
    push: Annotated[NonNegative, about("Every 2.5 s on average, the base gains up to this speed sideways.")] = 0.0
    mass: Annotated[Factors, about("`[low, high]` factor on all masses and inertias.")] = None
    friction: Annotated[Factors, about("`[low, high]` factor on all friction.")] = None
    gain: Annotated[Factors, about("`[low, high]` factor on the strength of all actuators.")] = None

    def __post_init__(self) -> None:
        for name, (low, high) in (self.factor_ranges() | {"delay": self.delay or (0, 0)}).items():
            if low > high:
                raise ValueError(f"env.randomize.{name} is [{low:g}, {high:g}], so put the lower bound first")

    def factor_ranges(self) -> dict[str, tuple[float, float]]:
        return {name: bounds for name in ("mass", "friction", "gain") if (bounds := getattr(self, name))}


class MjcfSettings(LanguageSettings, frozen=True, kw_only=True):
    """Your own MuJoCo model, with a task in the task language."""

    builder: ClassVar[str] = "dpi_cli.tasks.mujoco.task:build_task"

    path: Annotated[str, about("The MJCF or URDF file.")]
    keyframe: Annotated[str | None, about("The keyframe that episodes start from. Unset: the model's own pose.")] = None
    control_period: Annotated[
        Positive | None, about("Seconds between actions, a multiple of the timestep. Unset: the nearest to 0.02.")
    ] = None
    horizon: Annotated[Horizon, about("Steps in an episode.")] = 100
    position_noise: Annotated[NonNegative, about("Each joint starts up to this far off, in metres or radians.")] = 0.01
    velocity_noise: Annotated[NonNegative, about("Each joint starts up to this much faster or slower.")] = 0.01
    reset: Annotated[
        Entries, about("`{name: [low, high]}` or `{name: size}`: further offsets of the start, drawn evenly.")
    ] = msgspec.field(default_factory=dict)
    training_poses: Annotated[
        tuple[tuple[Number, ...], ...],
        about("Whole `qpos` vectors. A third of the training episodes start in one of these."),
    ] = ()
    randomize: RandomizeSettings = RandomizeSettings()
    observe: Annotated[
        tuple[str, ...], about("Body, site or sensor quantities to observe, beyond the state and the cost's.")
    ] = ()
    hide: Annotated[tuple[str, ...], about("Entries to leave out, such as a walker's distance along the floor.")] = ()
    budget_factor: Annotated[
        float, Meta(gt=0, le=100), about("Unless `steps` is set, it is this many times the algorithm's default.")
    ] = 1.0
    found: tuple[str, ...] = ()
    """What a ready task found in the model, in words. It changes nothing."""

    def reset_ranges(self) -> dict[str, tuple[float, float]]:
        ranges = {}
        for name, value in dotted(self.reset).items():
            try:
                bounds = [-value, value] if isinstance(value, int | float) else value
                ranges[name] = msgspec.convert(sorted(bounds), tuple[Number, Number])
            except msgspec.ValidationError, TypeError:
                raise UserError(f"env.reset.{name} is {value}. Give [low, high], or one number.") from None
        return ranges

    def resolved(self) -> Self:
        path, reset = absolute_model_path(self.path), plain_entries(self.reset_ranges())
        return msgspec.structs.replace(super().resolved(), path=str(path), reset=reset)

    def input_files(self) -> dict[str, Path]:
        return super().input_files() | model_files(Path(self.path))

    def default_steps(self, usual: int) -> int:
        return round(self.budget_factor * usual)

    def default_algorithm(self) -> str:
        smooth = all(term.is_quadratic() for term in self.cost_terms().values())
        return "aggrevated_ilqg" if smooth and not self.uses_language() else "aggrevated_neural"

    def label(self) -> str:
        return Path(self.path).stem


def model_files(path: Path) -> dict[str, Path]:
    from dpi_cli.tasks.mujoco import files  # MuJoCo loads only when a model is read

    return files.model_files(path)


def absolute_model_path(text: str) -> Path:
    """A link to the file itself is kept, because includes and assets are found beside the link."""
    path = Path(text).expanduser().absolute()
    return path.parent.resolve() / path.name


def dotted(values: Entries, prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in values.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
