"""Time one call of a run's exported C controller: python scripts/bench_export.py RUN"""

import subprocess
import sys
import tempfile
from pathlib import Path

from dpi_cli.cli.main import main

HARNESS = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "controller.c"

enum { OBSERVATIONS = 1000, CALLS = 200000 };
static float observations[OBSERVATIONS][DPI_OBSERVATION_SIZE];

int main(void)
{
    void (*volatile act)(const float *, float *) = dpi_act; /* so that no call is optimised away */
    float action[DPI_ACTION_SIZE];
    for (int row = 0; row < OBSERVATIONS; row++)
        for (int i = 0; i < DPI_OBSERVATION_SIZE; i++)
            observations[row][i] = dpi_mean[i] + dpi_scale[i] * (4.0f * rand() / RAND_MAX - 2);
    clock_t began = clock();
    for (int call = 0; call < CALLS; call++) act(observations[call % OBSERVATIONS], action);
    printf("%.1f microseconds of CPU time a call\n", 1e6 * (clock() - began) / CLOCKS_PER_SEC / CALLS);
}
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        if code := main(["export", sys.argv[1], "--out", f"{directory}/controller.c"]):
            sys.exit(code)
        Path(directory, "harness.c").write_text(HARNESS)
        subprocess.run(["cc", "-std=c99", "-O2", "harness.c", "-o", "harness", "-lm"], cwd=directory, check=True)
        subprocess.run([f"{directory}/harness"], check=True)
