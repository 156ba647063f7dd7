<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <include file="floor.xml"/>
  <default>
    <joint axis="0 1 0" range="-2.8 2.8" armature="0.02"/>
    <geom type="capsule" size="0.02" density="400" contype="0" conaffinity="0" rgba="0.15 0.4 0.75 1"/>
    <position kp="150" kv="8" inheritrange="1"/>
    <default class="finger">
      <joint type="slide" range="0 0.04" armature="0.1"/>
      <geom type="box" size="0.025 0.004 0.012" pos="0.025 0 0" contype="1" condim="4" rgba="0.25 0.25 0.28 1"/>
    </default>
  </default>
  <worldbody>
    <body name="column">
      <joint name="waist" axis="0 0 1"/>
      <geom type="cylinder" fromto="0 0 0 0 0 0.15" size="0.035"/>
      <body name="upper_arm" pos="0 0 0.15">
        <joint name="shoulder"/>
        <geom fromto="0 0 0 0.35 0 0"/>
        <body name="forearm" pos="0.35 0 0">
          <joint name="elbow"/>
          <geom fromto="0 0 0 0.35 0 0"/>
          <body name="hand" pos="0.35 0 0">
            <joint name="wrist"/>
            <geom type="box" size="0.02 0.05 0.015" pos="0.04 0 0" contype="1"/>
            <site name="grip" pos="0.095 0 0" size="0.004"/>
            <body name="left_finger" pos="0.06 0.004 0" childclass="finger"><joint name="left"/><geom/></body>
            <body name="right_finger" pos="0.06 -0.004 0" childclass="finger">
              <joint name="right" axis="0 -1 0"/>
              <geom/>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="cube" pos="0.42 0 0.02">
      <freejoint/>
      <geom type="box" size="0.02 0.02 0.02" conaffinity="1" contype="1" rgba="0.95 0.5 0.1 1"/>
    </body>
  </worldbody>
  <equality><joint joint1="left" joint2="right"/></equality>
  <actuator>
    <position name="waist" joint="waist"/>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
    <position name="wrist" joint="wrist" kp="40" kv="2"/>
    <position name="gripper" joint="left" kp="300" kv="10"/>
  </actuator>
  <keyframe>
    <key name="ready" qpos="0 -1.3 1.8 1.07 0.04 0.04  0.42 0 0.02 1 0 0 0" ctrl="0 -1.3 1.8 1.07 0.04"/>
  </keyframe>
</mujoco>
