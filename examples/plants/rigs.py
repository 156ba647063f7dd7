"""Two simulated swing-up rigs. They have only encoders, and an action takes effect one step late.

The observation is the position of the cart or the arm, and the pole's angle, which is zero when it is upright.
"""

import gymnasium
import numpy as np

GRAVITY = 9.81
SUBSTEPS = 10
COUNT = 2 * np.pi / 2048


class Rig(gymnasium.Env):
    dt: float
    largest_action: float
    resolution: tuple[float, float]

    def __init__(self) -> None:
        self.action_space = gymnasium.spaces.Box(-self.largest_action, self.largest_action, (1,))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    def accelerations(self, action: float) -> np.ndarray:
        raise NotImplementedError

    def encoders(self) -> np.ndarray:
        position, angle = np.round(self.positions / self.resolution) * self.resolution
        return np.array([position, (angle + np.pi) % (2 * np.pi) - np.pi], np.float32)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.positions, self.velocities = self.np_random.normal([0, np.pi], 0.02), np.zeros(2)
        self.pending = 0.0
        return self.encoders(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        applied, self.pending = self.pending, float(action[0])
        for _ in range(SUBSTEPS):
            self.velocities += self.dt / SUBSTEPS * self.accelerations(applied)
            self.positions += self.dt / SUBSTEPS * self.velocities
        position, angle = observation = self.encoders()
        return observation, float(np.cos(angle) - 0.1 * position**2), False, False, {}


class CartPole(Rig):
    """A cart of 0.5 kg under a force of up to 10 N, and a rod of 0.5 kg and 0.6 m."""

    dt, largest_action, resolution = 0.05, 10.0, (0.0005, COUNT)

    def accelerations(self, action: float) -> np.ndarray:
        cart, rod, half, friction = 0.5, 0.5, 0.3, 0.1
        sine, cosine, (speed, turning) = np.sin(self.positions[1]), np.cos(self.positions[1]), self.velocities
        inertia = [[cart + rod, rod * half * cosine], [rod * half * cosine, 4 / 3 * rod * half**2]]
        forces = [action - friction * speed + rod * half * turning**2 * sine, rod * GRAVITY * half * sine]
        return np.linalg.solve(inertia, forces)


class Furuta(Rig):
    """An arm of 0.2 m on a motor of up to 0.3 N m, and a rod of 0.1 kg and 0.4 m."""

    dt, largest_action, resolution = 0.04, 0.3, (COUNT, COUNT)

    def accelerations(self, action: float) -> np.ndarray:
        hub, arm, rod, half, frictions = 0.008, 0.2, 0.1, 0.2, np.array([0.02, 0.0002])
        sine, cosine, (speed, turning) = np.sin(self.positions[1]), np.cos(self.positions[1]), self.velocities
        swing, coupling = 4 / 3 * rod * half**2, rod * arm * half
        inertia = [[hub + rod * arm**2 + swing * sine**2, coupling * cosine], [coupling * cosine, swing]]
        torques = [
            action - 2 * swing * sine * cosine * speed * turning + coupling * sine * turning**2,
            swing * sine * cosine * speed**2 + rod * GRAVITY * half * sine,
        ]
        return np.linalg.solve(inertia, torques - frictions * self.velocities)


gymnasium.register("CartPoleRig-v0", CartPole, max_episode_steps=80)
gymnasium.register("FurutaRig-v0", Furuta, max_episode_steps=100)
