"""Fly the exported C controller in plain MuJoCo, with neither dpi nor JAX: python fly.py LIBRARY.so"""

import ctypes
import sys
from pathlib import Path

import mujoco
import numpy as np

TARGET = np.array([0.0, 0.0, 2.0])
CONTROL_PERIOD = 0.03
FLIGHTS, SECONDS = 20, 10.0
TOLERANCE = 0.1


def fly(library: str) -> list[float]:
    """Each flight's largest distance from the target in its second half. It starts up to 0.3 off in every freedom."""
    act = ctypes.CDLL(str(Path(library).resolve())).dpi_act
    act.argtypes, act.restype = [np.ctypeslib.ndpointer(np.float32)] * 2, None
    model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("quadrotor.xml")))
    data, action, generator = mujoco.MjData(model), np.zeros(model.nu, np.float32), np.random.default_rng(0)
    errors = []
    for _ in range(FLIGHTS):
        mujoco.mj_resetDataKeyframe(model, data, model.key("hover").id)
        mujoco.mj_integratePos(model, data.qpos, generator.uniform(-0.3, 0.3, model.nv), 1)
        data.qvel = generator.uniform(-0.3, 0.3, model.nv)
        distances = []
        for _ in range(round(SECONDS / CONTROL_PERIOD)):
            act(np.concatenate([data.qpos, data.qvel, data.act], dtype=np.float32), action)
            data.ctrl = action
            mujoco.mj_step(model, data, round(CONTROL_PERIOD / model.opt.timestep))
            distances.append(np.linalg.norm(data.qpos[:3] - TARGET))
        errors.append(max(distances[len(distances) // 2 :]))
    return errors


if __name__ == "__main__":
    errors = fly(sys.argv[1])
    held = sum(error < TOLERANCE for error in errors)
    print(f"{held} of {FLIGHTS} flights held within {TOLERANCE} m of the target. The worst: {max(errors):.3f} m.")
    sys.exit(0 if held == FLIGHTS else 1)
