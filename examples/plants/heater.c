/* A simulated heater with two lags, radiation, a dead time of 15 s and a coarse, noisy sensor.
 *
 * Alone, it writes a log of random steps, as a spreadsheet would save it:
 *     cc heater.c -lm -o heater && ./heater > trials/steps.csv
 * With -DCONTROLLER and an exported controller.c on the include path, it runs that controller in closed loop.
 */
#include <math.h>
#include <stdio.h>

#define PERIOD 5
#define DEAD_STEPS 3

static double element = 21, block = 21, pending[DEAD_STEPS];
static unsigned long long seed = 1;

static double uniform(void)
{
    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (double)(seed >> 11) / 9007199254740992.0;
}

static double measure(void) { return 0.1 * round(10 * (block + 0.2 * (uniform() - 0.5))); }

static void step(double power, double room)
{
    double applied = pending[0];
    for (int i = 0; i < DEAD_STEPS; i++) pending[i] = i + 1 < DEAD_STEPS ? pending[i + 1] : power;
    for (int second = 0; second < PERIOD; second++) {
        double radiated = 1.5e-10 * (pow(element + 273, 4) - pow(room + 273, 4));
        element += 0.04 * applied - (element - room) / 25 - radiated;
        block += (element - block) / 100;
    }
}

#ifdef CONTROLLER
#include "controller.c"

int main(void)
{
    const double set_points[] = {50, 35, 58, 45}, rooms[] = {21, 21, 21, 11};
    float state[DPI_STATE_SIZE], power[DPI_ACTION_SIZE];
    dpi_reset(state);
    for (int stage = 0; stage < 4; stage++) {
        double settled = 0, peak = 0;
        for (int time = 0; time < 300; time++) {
            const float inputs[DPI_OBSERVATION_SIZE] = {(float)measure(), (float)set_points[stage]};
            dpi_act(state, inputs, power);
            step(power[0], rooms[stage]);
            if (time >= 250) settled += block / 50;
            peak = fmax(peak, block);
        }
        printf("set point %.0f in a room at %.0f: ", set_points[stage], rooms[stage]);
        printf("at most %.2f, settled at %.2f\n", peak, settled);
    }
    return 0;
}
#else
int main(void)
{
    double power = 0;
    printf("Heater, random steps;;\nTime;T1;Q1\nhh:mm:ss;°C;%%\n");
    for (int time = 9 * 3600; time < 9 * 3600 + 1200 * PERIOD; time += PERIOD) {
        int tenths = (int)round(10 * measure());
        if (uniform() < 0.05) power = fmin(fmax(round(140 * uniform() - 20), 0), 100);
        printf("%02d:%02d:%02d;%d,%d;%.0f\n", time / 3600, time / 60 % 60, time % 60, tenths / 10, tenths % 10, power);
        step(power, 21);
    }
    return 0;
}
#endif
