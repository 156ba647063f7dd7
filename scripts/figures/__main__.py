"""Run what a figure needs, then draw it. Repeating the command runs only what is unfinished."""

import argparse
import sys
from pathlib import Path

from dpi_cli.cli.output_files import save
from dpi_cli.cli.sweeps.launcher import Launcher
from dpi_cli.cli.sweeps.sweep import Sweep
from dpi_cli.errors import UserError
from dpi_cli.reports.plots import encode_figure, encode_points
from dpi_cli.runtime import configure_jax
from figures import aggregation, claims, dual_policy
from figures.experiments import FAST_SECONDS, FIGURES, PRESETS
from figures.schedule import Schedule

TITLES = {
    "figure1": "Dual Policy Iteration, Figure 1: {}. Dashed lines are not in the paper.",
    "figure2": "Dual Policy Iteration, Figure 2: robust control, {}",
    "aggregation": "Illustrations of the theorems of Convergence of Value Aggregation, which itself has no figures",
}


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("make figures", description=__doc__)
    parser.add_argument("target", choices=[*FIGURES, "figures"])
    parser.add_argument("launcher", nargs="*", help="as for dpi train -m (default: hydra/launcher=joblib)")
    parser.add_argument("--preset", choices=PRESETS, default="quick")
    parser.add_argument("--out", type=lambda name: Path(name).expanduser(), default="figures")
    parser.add_argument("--fast-seeds", type=int, default=0, help=f"seeds for lines of at most {FAST_SECONDS} s a run")
    parser.add_argument("--only", action="append", default=[], metavar="TEXT", help="run only jobs named with TEXT")
    parser.add_argument("--draw-only", action="store_true", help="draw what has ended, and run nothing")
    return parser.parse_intermixed_args(words)


def run_jobs(schedule: Schedule, arguments: argparse.Namespace) -> int:
    if not (jobs := schedule.jobs(arguments.only)):
        raise UserError("--only matches no job. Give part of a panel's or a line's name, such as Hopper.")
    words = arguments.launcher
    words = words if any(word.startswith("hydra/launcher=") for word in words) else ["hydra/launcher=joblib", *words]
    launcher = Launcher(schedule.composer.sweep_config(words))
    cores = launcher.workers
    minutes = schedule.core_seconds(cores, arguments.only) / cores / 60
    duration = f"{minutes / 60:.1f} hours" if minutes > 120 else f"{minutes:.0f} minutes"
    print(
        f"Estimated time: {duration} with {cores} running at once. Ctrl-C stops, and draws the seeds that have ended.",
        flush=True,
    )
    sweep = Sweep(launcher, arguments.out / "runs")
    with sweep.attended():
        sweep.run(jobs)
    return sweep.conclude()


def draw(name: str, schedule: Schedule, arguments: argparse.Namespace) -> None:
    results = [schedule.results(panel) for panel in FIGURES[name]]
    module = aggregation if name == "aggregation" else dual_policy
    title = f"{TITLES[name]}\npreset: {arguments.preset}"
    figure, panels = module.draw(results, title.format("mean and standard error"))
    for kind in ("png", "pdf"):
        save(arguments.out / f"{name}.{kind}", encode_figure(figure, kind))
    save(arguments.out / f"{name}.csv", encode_points(panels))
    if module is dual_policy:  # one seed that fails can set the mean of costs that span orders of magnitude
        medians, _ = dual_policy.draw(results, title.format("median"), median=True)
        save(arguments.out / f"{name}-median.png", encode_figure(medians, "png"))
    table = claims.aggregation_table(results) if name == "aggregation" else claims.dual_policy_table(results)
    save(arguments.out / f"{name}.md", f"{table}\n".encode())


def main(words: list[str]) -> int:
    arguments = parse(words)
    configure_jax()
    names = list(FIGURES) if arguments.target == "figures" else [arguments.target]
    try:
        panels = [panel for name in names for panel in FIGURES[name]]
        schedule = Schedule(panels, arguments.preset, arguments.fast_seeds, arguments.out / "runs")
        code = 0 if arguments.draw_only else run_jobs(schedule, arguments)
        for name in names:
            draw(name, schedule, arguments)
    except (UserError, OSError) as error:
        print(f"figures: {error}", file=sys.stderr)
        return 2
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
