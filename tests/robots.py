"""What the tests of a user's own problem share."""

from pathlib import Path

import yaml

from dpi_cli.settings.validation import parse
from dpi_cli.tasks.mujoco.settings import MJCF_SCHEMA, MjcfSettings

EXAMPLES = Path(__file__).parent.parent / "examples"
SLIDER = ("env=gym", "env.id=user_envs:Slider-v0")
REINFORCE = ("--config-dir", EXAMPLES / "extending", "algo=reinforce", "algo.episodes=4", "eval.episodes=4")
"""The algorithm that is quickest to compile."""

ROBOT = """
<mujoco>
  <option timestep="0.005" gravity="0 0 0"/>
  <asset><mesh name="wedge" file="parts/wedge.obj"/></asset>
  <worldbody>
    <body name="hull" pos="0 0 1">
      <freejoint name="root"/>
      <geom type="mesh" mesh="wedge" mass="2"/>
      <include file="parts/arm.xml"/>
    </body>
  </worldbody>
  <actuator>
    <general name="lagged" joint="elbow" ctrlrange="-1 3" dyntype="filter" dynprm="0.05" gear="0.01"/>
    <motor name="twist" joint="shoulder" gear="0 0 0.01" ctrlrange="-1 1"/>
  </actuator>
  <sensor>
    <framepos name="where" objtype="site" objname="tip"/>
    <framequat name="facing" objtype="site" objname="tip"/>
    <framelinvel name="speed" objtype="site" objname="tip"/>
    <gyro name="spin" site="tip"/>
    <jointpos name="bend" joint="elbow"/>
  </sensor>
  <keyframe><key name="bent" qpos="0 0 2 0 1 0 0  1 0 0 0  0.5" act="0.25"/></keyframe>
</mujoco>
"""
ARM = """
<mujocoinclude>
  <body name="upper" pos="0.3 0 0">
    <joint name="shoulder" type="ball"/>
    <geom size="0.05" pos="0.1 0 0"/>
    <body name="lower" pos="0.2 0 0">
      <joint name="elbow" axis="0 1 0" range="-30 30"/>
      <geom size="0.04" pos="0.1 0 0"/>
      <site name="tip" pos="0.2 0 0" euler="20 30 0"/>
    </body>
  </body>
</mujocoinclude>
"""
WEDGE = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
SLIDERS = """
<mujoco>
  <worldbody>
    <body name="cart">
      <joint name="x" type="slide" axis="1 0 0" range="-1 1"/>
      <joint name="z" type="slide"/>
      <geom size="0.05" mass="0.5"/>
    </body>
  </worldbody>
  <actuator>
    <position name="x_servo" joint="x" kp="50" kv="5" ctrlrange="-1 1"/>
    <motor name="z_motor" joint="z" gear="2" ctrlrange="-2 10"/>
  </actuator>
  <sensor><jointpos name="height" joint="z" noise="0.02"/></sensor>
  <keyframe><key name="home" qpos="0.3 0" ctrl="0.3 4"/></keyframe>
</mujoco>
"""


def write_files(root, files):
    for name, content in files.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def write_robot(root, cost="joint.elbow: {target: 0.2}"):
    """A floating hull with a ball joint, a hinge and a lagging actuator. Gives the settings that name it."""
    write_files(root, {"robot.xml": ROBOT, "parts/arm.xml": ARM, "parts/wedge.obj": WEDGE, "cost.yaml": cost})
    return "env=mjcf", f"env.path={root / 'robot.xml'}", f"env.cost={root / 'cost.yaml'}", "env.horizon=10"


def language_task(root, text, model=SLIDERS):
    """`env=mjcf` on this model, with these settings in YAML."""
    write_files(root, {"model.xml": model})
    values = {"name": "mjcf", "schema": MJCF_SCHEMA, "path": str(root / "model.xml"), **yaml.safe_load(text)}
    return parse(values, MjcfSettings, "env").pinned().build()


def assert_refused(result, *phrases):
    assert result.code != 0
    assert result.err.startswith("dpi: ")
    assert len(result.err.splitlines()) <= 4
    for phrase in phrases:
        assert phrase in result.err
