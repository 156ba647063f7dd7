"""`start=`: the policy that a run begins with."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Self

import msgspec
from msgspec import Meta

from dpi_cli.algorithms.imitation.expert_source import FORMS
from dpi_cli.algorithms.imitation.settings import DaggerSettings
from dpi_cli.errors import UserError
from dpi_cli.settings.base import Positive, Settings, about


class StartSettings(Settings, frozen=True, kw_only=True):
    """`start=X` is short for `start.policy=X`."""

    policy: Annotated[str, about(f"One of: {FORMS}.")]
    normalizer: Annotated[str | None, about("A Stable-Baselines3 model's VecNormalize file, or `none`.")] = None
    steps: Annotated[
        int, Meta(ge=100, le=10**6), about("Of the budget, spent on imitating a policy whose weights cannot be copied.")
    ] = 4000
    noise: Annotated[Positive, about("Initial exploration noise, in place of the algorithm's own.")] = 0.2
    digest: str = ""
    """Of the policy's files, so that a run is never continued from another start."""

    def as_expert(self) -> DaggerSettings:
        return DaggerSettings(name="", schema="", expert=self.policy, normalizer=self.normalizer)

    def resolved(self) -> Self:
        with in_terms_of_start():
            expert = self.as_expert().pinned()
        return msgspec.structs.replace(
            self, policy=expert.expert, normalizer=expert.normalizer, digest="".join(expert.inputs.values())
        )


@contextlib.contextmanager
def in_terms_of_start() -> Iterator[None]:
    """The experts' loaders name imitation's settings in their messages."""
    try:
        yield
    except UserError as error:
        message = str(error).replace("algo.expert", "start").replace("algo.normalizer", "start.normalizer")
        raise UserError(message) from None
