"""Settings of `env=gym`."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import msgspec

from dpi_cli.errors import UserError
from dpi_cli.settings import user_code
from dpi_cli.settings.base import Count, Horizon, Positive, Settings, about
from dpi_cli.tasks.language.settings import ActionSettings, LanguageSettings
from dpi_cli.tasks.mujoco.settings import model_files

HARDWARE_STEPS = 1000
HARDWARE_ONLY = ("angles", "step_timeout", "practice")
SIMULATED_ONLY = ("sensors", "history", "clock", "fail", "success", "survival_bonus", "eval_horizon", "terminate")


class WrapperSettings(Settings, frozen=True, kw_only=True):
    name: str
    kwargs: dict[str, Any] = msgspec.field(default_factory=dict)


class GymSettings(LanguageSettings, frozen=True, kw_only=True):
    """Any Gymnasium environment, with its own reward, termination and time limit."""

    builder: ClassVar[str] = "dpi_cli.tasks.gymnasium.task:build_task"
    has_own_cost: ClassVar[bool] = True

    id: Annotated[str, about("A Gymnasium id, or `module:id`.")]
    kwargs: Annotated[dict[str, Any], about("Passed to `gymnasium.make`.")] = msgspec.field(default_factory=dict)
    wrappers: Annotated[
        tuple[str | WrapperSettings, ...],
        about("Innermost first. Each is a name in `gymnasium.wrappers`, `module:name`, or `{name: ..., kwargs: ...}`."),
    ] = ()
    horizon: Annotated[
        Horizon | None, about("Time limit, in steps before any wrapper repeats them. Unset: its own, or else 1000.")
    ] = None
    control_period: Annotated[
        Positive | None,
        about("Seconds a step, for videos and exports. Unset: measured, if it has a `dt` or runs on MuJoCo."),
    ] = None

    terminate: Annotated[
        bool | None,
        about("Whether termination ends an episode. Unset: not under `cost`, where ending early would be cheapest."),
    ] = None

    hardware: Annotated[bool, about("It is a real plant: open it once, and learn from a log of its episodes.")] = False
    angles: Annotated[tuple[str | int, ...], about("On hardware: the observations in radians that wrap.")] = ()
    step_timeout: Annotated[
        Positive | None, about("On hardware: seconds after which a step has hung. Unset: 10, plus twice the period.")
    ] = None
    practice: Annotated[Count, about("On hardware: steps in the model between two episodes.")] = 9600

    def terminates(self) -> bool:
        return self.cost is None if self.terminate is None else self.terminate

    def resolved(self) -> Self:
        if self.action.pd:
            raise UserError(
                "env.action.pd needs a MuJoCo model's joints. Use env=mjcf, or put the PD law in a wrapper."
            )
        if self.cost is None and (self.fail or self.survival_bonus):
            raise UserError(
                "env.fail and env.survival_bonus need env.cost: under the environment's own reward, failing early "
                "could pay. Give a cost, or let the environment terminate by itself."
            )
        self._check_hardware()
        model = {"xml_file": str(path.absolute())} if (path := self._model_file()) else {}
        return msgspec.structs.replace(super().resolved(), kwargs=self.kwargs | model)

    def _check_hardware(self) -> None:
        plain = GymSettings(name=self.name, schema=self.schema, id=self.id)
        if self.action != ActionSettings(rate=self.action.rate, centre=self.action.centre) and self.hardware:
            raise UserError("On hardware, env.action takes only rate and centre. Leave out the rest.")
        for name in SIMULATED_ONLY if self.hardware else HARDWARE_ONLY:
            if getattr(self, name) != getattr(plain, name):
                raise UserError(f"env.{name} has no use with env.hardware={str(self.hardware).lower()}. Leave it out.")

    def build(self, *arguments: Any) -> Any:
        """Whatever builds a task may step it freely, which hardware does not allow."""
        if self.hardware:
            raise UserError(
                "This environment is hardware, which only a single 'dpi train' may drive. "
                "To try its policy, use 'dpi export'. To work without the hardware, give its trials to env=logs."
            )
        return super().build(*arguments)

    def default_steps(self, usual: int) -> int:
        return HARDWARE_STEPS if self.hardware else super().default_steps(usual)

    def own_check(self) -> str | None:
        return "dpi_cli.tasks.gymnasium.rig:check_rig" if self.hardware else None

    def _model_file(self) -> Path | None:
        """Gymnasium's MuJoCo environments take a user's model as `xml_file`."""
        path = Path(str(self.kwargs.get("xml_file", ""))).expanduser()
        return path if path.is_file() else None

    def input_files(self) -> dict[str, Path]:
        names = [self.id, *(wrapper if isinstance(wrapper, str) else wrapper.name for wrapper in self.wrappers)]
        modules = [name.rpartition(":")[0] for name in names if ":" in name]
        for module in modules:
            user_code.import_module(module, "env.id" if self.id.startswith(f"{module}:") else "env.wrappers")
        if ":" in self.id:
            modules.append(_defining_module(self.id.rpartition(":")[2]))
        model = self._model_file()
        return super().input_files() | user_code.sources(modules) | (model_files(model) if model else {})

    def default_algorithm(self) -> str:
        if self.hardware:
            return "aggrevated_neural_rig"
        from dpi_cli.tasks.gymnasium.making import has_discrete_actions  # Gymnasium is slow to import

        return "trpo_gae" if has_discrete_actions(self) else super().default_algorithm()

    def label(self) -> str:
        return self.id


def _defining_module(name: str) -> str:
    """The module that holds a registered environment's class, which need not be the one that registers it."""
    import gymnasium

    entry_point = getattr(gymnasium.registry.get(name), "entry_point", None)
    if isinstance(entry_point, str):
        return user_code.import_module(entry_point.partition(":")[0], "env.id").__name__
    return getattr(entry_point, "__module__", "")
