import math

import mujoco
import numpy as np
import pytest

from dpi_cli.errors import UserError
from dpi_cli.tasks.mujoco import physics
from dpi_cli.tasks.mujoco.files import model_files

SLED = """<mujoco>{}<worldbody><geom type="plane" size="9 9 1"/><body pos="0 0 .1">
<joint type="slide" axis="1 0 0"/><joint type="slide"/>{}</body></worldbody></mujoco>"""
BOX = '<geom type="box" size=".1 .1 .1" mass="1"/>'
URDF = """<robot name="arm"><link name="base"/><link name="rod"><inertial><mass value="1"/>
<inertia ixx=".5" iyy=".5" izz=".5" ixy="0" ixz="0" iyz="0"/></inertial>{}</link>
<joint name="shoulder" type="continuous"><parent link="base"/><child link="rod"/><axis xyz="0 0 1"/>{}</joint>
</robot>"""
TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def simulated(xml, variant, steps, speed=0.0):
    model = mujoco.MjModel.from_xml_string(xml)
    physics.apply_variant(model, variant)
    data = mujoco.MjData(model)
    data.qvel[0] = speed
    mujoco.mj_step(model, data, steps)
    return data


@pytest.mark.parametrize("factor", [0.2, 0.5])
def test_friction_acts_under_the_global_override(factor):
    xml = SLED.format('<option o_friction="1 1 .005 .0001 .0001"><flag override="enable"/></option>', BOX)
    distance = simulated(xml, {"friction": factor}, 1000, speed=2.0).qpos[0]
    assert distance == pytest.approx(2.0**2 / (2 * factor * 9.81), rel=0.1)


def test_gravity_compensation_does_not_carry_a_payload():
    xml = f'<mujoco><worldbody><body gravcomp="1"><joint type="slide"/>{BOX}</body></worldbody></mujoco>'
    assert simulated(xml, {"mass": 2.0}, 1).qacc[0] == pytest.approx(-9.81 / 2)


def test_the_nominal_model_is_restored():
    model = mujoco.MjModel.from_xml_string(SLED.format("", BOX))
    nominal = physics.Nominal(model)
    physics.apply_variant(model, {"mass": 2.0, "friction": 3.0})
    nominal.restore(model)
    assert (model.body_mass[1], model.geom_friction[0, 0], model.opt.o_friction[0]) == (1, 1, 1)


def test_full_memory_is_named_once():
    xml = SLED.format('<size memory="64K"/>', f'<replicate count="20" offset="0 .3 0">{BOX}</replicate>')
    detector = physics.BlowUpDetector(simulated(xml, {}, 20))
    assert "<size memory" in detector()
    assert detector() is None


def test_a_urdf_joint_gets_a_motor_with_its_effort_limit(tmp_path):
    (path := tmp_path / "arm.urdf").write_text(URDF.format("", '<limit effort="5" velocity="3"/>'))
    model = physics.load_model(path)
    np.testing.assert_array_equal(model.actuator("shoulder").ctrlrange, [-5, 5])
    data = mujoco.MjData(model)
    data.ctrl[:] = 2
    mujoco.mj_forward(model, data)
    assert math.isclose(data.qacc[0], 2 / 0.5)
    path.write_text(URDF.format("", ""))
    with pytest.raises(UserError, match="<limit effort"):
        physics.load_model(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "robot.xml",
            '<mujoco><compiler strippath="true" meshdir="parts"/><asset><mesh file="C:/cad/tip.obj"/></asset></mujoco>',
        ),
        ("robot.mjcf", '<mujoco><asset><mesh file="parts/tip.obj"/></asset></mujoco>'),
        (
            "arm.urdf",
            URDF.format(
                '<collision><geometry><mesh filename="parts/tip.obj"/></geometry></collision>',
                '<limit effort="5" velocity="3"/>',
            ),
        ),
    ],
    ids=["strippath", "other ending", "urdf"],
)
def test_meshes_count_as_inputs(tmp_path, name, text):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/tip.obj").write_text(TETRAHEDRON)
    (tmp_path / name).write_text(text)
    assert set(model_files(tmp_path / name)) == {name, "parts/tip.obj"}


def test_a_file_with_another_ending_finds_its_includes(tmp_path):
    (tmp_path / "sled.xml").write_text(SLED.format("", BOX))
    (tmp_path / "scene.mjcf").write_text('<mujoco><include file="sled.xml"/></mujoco>')
    assert set(model_files(tmp_path / "scene.mjcf")) == {"scene.mjcf", "sled.xml"}
