"""A cascade of proportional-derivative loops that hovers the quadrotor, roughly. A policy can start from it."""

import numpy as np

TARGET = np.array([0.0, 0.0, 2.0])
HOVER_THRUST = 2.45
MIXER = np.array([[0, -1, 1], [1, 0, -1], [0, 1, 1], [-1, 0, -1]])
"""From roll, pitch and yaw to the front, left, back and right rotors."""


def act(observation: np.ndarray) -> np.ndarray:
    position, attitude, velocity, rates = np.split(observation[:13], [3, 7, 10])
    push = 3 * (TARGET - position) - 2.5 * velocity
    tilt = np.clip(np.array([-push[1], push[0], 0]) / 9.81, -0.4, 0.4)
    turn = 0.8 * (tilt - 2 * np.sign(attitude[0]) * attitude[1:]) - 0.2 * rates
    return HOVER_THRUST + push[2] / 4 + MIXER @ turn
