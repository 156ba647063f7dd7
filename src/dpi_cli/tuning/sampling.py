"""Proposing the next trial's values with Optuna."""

from collections.abc import Iterator, Sequence

import numpy as np
import optuna
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from dpi_cli.tuning.settings import SearchSettings
from dpi_cli.tuning.space import Space, Values

GUIDED_DRAWS = 10
RANDOM_DRAWS = 1000


def proposals(space: Space, history: Sequence[tuple[Values, int | None]], settings: SearchSettings) -> Iterator[Values]:
    """Candidates for the next trial, given each earlier one's values and rank (0 is best, None is still running).

    A new trial changes the ranks of earlier ones, so Optuna's study is rebuilt from them each time. TPE (Bergstra et
    al. 2011) needs only their order. The draws depend on nothing else, so a resumed search goes on as an unbroken one.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distributions = {key: dimension.distribution() for key, dimension in space.items()}
    seed = int(np.random.SeedSequence([settings.sampler_seed, len(history)]).generate_state(1)[0])

    def draws(study: optuna.Study, count: int) -> Iterator[Values]:
        for _ in range(count):
            yield {key: space[key].text(value) for key, value in study.ask(distributions).params.items()}

    if settings.sampler == "tpe":
        study = optuna.create_study(sampler=TPESampler(seed=seed, multivariate=True))
        for values, rank in history:
            params = {key: space[key].coordinate(text) for key, text in values.items()}
            state = TrialState.RUNNING if rank is None else TrialState.COMPLETE
            study.add_trial(create_trial(state=state, value=rank, params=params, distributions=distributions))
        yield from draws(study, GUIDED_DRAWS)
    yield from draws(optuna.create_study(sampler=RandomSampler(seed)), RANDOM_DRAWS)
