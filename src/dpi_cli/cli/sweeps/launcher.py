"""Hydra's launchers, with what each needs to be safe."""

import contextlib
import copy
import importlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any, cast

import joblib
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from dpi_cli.cli.sweeps.board import Board
from dpi_cli.cli.sweeps.worker import Surroundings, Worker
from dpi_cli.errors import UserError

KINDS = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "submitit_local",
    "SlurmLauncher": "submitit_slurm",
}
LARGEST_ARRAY = 1000
"""Slurm's default limit."""
GPUS = "CUDA_VISIBLE_DEVICES"
IDLE_SECONDS = 10
"""An idle joblib worker ends after this long, which matters if the sweep's own process is killed outright."""


class WorkerDied(Exception):
    """A process ended without a word, as after a segmentation fault or the out-of-memory killer."""


class Launcher:
    def __init__(self, config: DictConfig) -> None:
        """From `Composer.sweep_config`."""
        self._config = OmegaConf.masked_copy(config, "hydra")
        OmegaConf.set_struct(self._config, False)
        options = self._config.hydra.launcher
        if (kind := KINDS.get(options._target_.rpartition(".")[2])) is None:
            raise UserError(f"{options._target_} is not supported. Choose from: {', '.join(KINDS.values())}.")
        self.kind, self.local, self._submitit = kind, kind != "submitit_slurm", kind.startswith("submitit")
        self._joblib: dict[str, Any] = {"n_jobs": 1 if kind == "basic" else 2}
        self._batch_size = self._config.hydra.sweeper.get("max_batch_size")
        # Each job knows its own directory, so Hydra is to make none.
        self._config.hydra.sweep.dir, self._config.hydra.sweep.subdir, self._config.hydra.sweeper = ".", "", None
        if (self._batch_size is not None and self._batch_size < 1) or options.get("n_jobs") == 0:
            raise UserError("A sweep needs at least one worker. Raise n_jobs or max_batch_size.")
        # Without gpus_per_node, submitit_local empties CUDA_VISIBLE_DEVICES, so the job puts it back.
        hides_gpus = kind == "submitit_local" and not options.gpus_per_node
        self.surroundings = Surroundings(variables={GPUS: os.environ.get(GPUS)} if hides_gpus else {})
        if kind == "joblib":
            OmegaConf.update(options, "idle_worker_timeout", IDLE_SECONDS, force_add=True)
            self._joblib = {key: options[key] for key in ("n_jobs", "max_nbytes", "mmap_mode", "temp_folder")}
        elif kind == "submitit_local":  # It starts every job of a batch at once.
            self._batch_size = self._batch_size or joblib.cpu_count()
        elif kind == "submitit_slurm":
            self._batch_size = self._batch_size or LARGEST_ARRAY
        if kind != "basic" and self.local:  # Or the first worker takes most of a GPU's memory.
            os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    @property
    def workers(self) -> int:
        """How many jobs run at once, at most."""
        if self._submitit:
            return self._config.hydra.launcher.get("array_parallelism") or self._batch_size
        return joblib.effective_n_jobs(self._joblib["n_jobs"])

    def map_shares[Item, Result](
        self, function: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
    ) -> list[Result]:
        """Apply `function` on this machine, outside this process if this one starts others: JAX must not be forked.

        Under joblib the sweep's own workers share the items, and so load JAX side by side.
        """
        size = -(-len(items) // (1 if self._submitit else self.workers))
        parallel = joblib.Parallel(**self._joblib, idle_worker_timeout=IDLE_SECONDS)
        shares = [joblib.delayed(function)(items[start : start + size]) for start in range(0, len(items), size)]
        try:
            return [result for share in parallel(shares) for result in share or ()]
        except BrokenExecutor:
            raise UserError("Building an environment ended its process. Try 'dpi check' on each one.") from None

    def batches(self, jobs: Sequence[int]) -> list[Sequence[int]]:
        size = self._batch_size or len(jobs)
        return [jobs[start : start + size] for start in range(0, len(jobs), size)]

    def launch(self, jobs: Sequence[int], board: Board) -> None:
        """Return when all have ended, or raise `WorkerDied` when none is left running."""
        launcher: Any = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(cast(Any, _NumberedJobs()), cast(Any, Callback())),
            task_function=Worker(board, self.surroundings, self.local, self._submitit),
            config=self._config,
        )
        if self._submitit:  # Set here, where no character of the path is taken for Hydra's syntax.
            launcher.params["submitit_folder"] = str(_folder(board))
        try:
            for result in launcher.launch([[f"job={job}"] for job in jobs], initial_job_idx=jobs[0]):
                _ = result.return_value  # raises what the worker could not post, such as a full disk
        except BrokenExecutor:
            raise WorkerDied("its process was killed or crashed, perhaps for lack of memory") from None
        except RuntimeError as error:
            if not self._submitit:
                raise
            if not self.submitted(board):
                cause = str(error).strip().partition("\n")[0].rstrip(".?")
                raise UserError(f"Slurm took no job: {cause}. Check hydra.launcher.*, or try joblib.") from None
            self.wait(board)
            raise WorkerDied(f"its process was killed or crashed (logs in {board.path / 'submitit'})") from None

    def submitted(self, board: Board) -> list[str]:
        """Submitit's ids of the jobs. Hydra keeps the handles to itself."""
        return sorted(path.name.removesuffix("_submitted.pkl") for path in _folder(board).glob("*_submitted.pkl"))

    def wait(self, board: Board) -> None:
        """For submitit's jobs, which go on after its launcher has given up at the first that died."""
        for job in self.submitted(board):
            if self.local:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(int(job), 0)
            else:
                importlib.import_module("submitit").SlurmJob(_folder(board), job).wait()


class _NumberedJobs:
    """Hydra's config loader, as a launcher uses it. A job is its number: its settings wait on the board."""

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        config = copy.deepcopy(master_config)
        config.merge_with_dotlist(sweep_overrides)
        return config


def _folder(board: Board) -> Path:
    return board.path / "submitit"
