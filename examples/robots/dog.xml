<mujoco model="dog">
  <compiler angle="radian"/>
  <option timestep="0.004"/>
  <include file="floor.xml"/>
  <default>
    <joint axis="0 1 0" damping="0.2" armature="0.01"/>
    <geom contype="0" conaffinity="0" rgba="0.25 0.25 0.28 1"/>
    <motor ctrlrange="-18 18"/>
    <default class="spread"><joint axis="1 0 0" range="-0.7 0.7"/></default>
    <default class="link"><geom type="capsule" fromto="0 0 0 0 0 -0.15" size="0.012"/></default>
    <default class="paw"><geom size="0.018" pos="0 0 -0.15" mass="0.03" contype="1" rgba="0.95 0.5 0.1 1"/></default>
  </default>
  <worldbody>
    <body name="torso" pos="0 0 0.4">
      <freejoint/>
      <geom type="box" size="0.19 0.06 0.035" mass="3" contype="1" rgba="0.15 0.4 0.75 1"/>
      <body name="fl_hip" pos="0.16 0.08 0">
        <joint name="fl_spread" class="spread"/>
        <geom size="0.025" mass="0.3"/>
        <body name="fl_thigh">
          <joint name="fl_swing" range="-1 2.5"/>
          <geom class="link" mass="0.4"/>
          <body name="fl_shin" pos="0 0 -0.15">
            <joint name="fl_knee" range="-2.6 -0.5"/>
            <geom class="link" mass="0.1"/>
            <geom name="fl_paw" class="paw"/>
          </body>
        </body>
      </body>
      <body name="fr_hip" pos="0.16 -0.08 0">
        <joint name="fr_spread" class="spread"/>
        <geom size="0.025" mass="0.3"/>
        <body name="fr_thigh">
          <joint name="fr_swing" range="-1 2.5"/>
          <geom class="link" mass="0.4"/>
          <body name="fr_shin" pos="0 0 -0.15">
            <joint name="fr_knee" range="-2.6 -0.5"/>
            <geom class="link" mass="0.1"/>
            <geom name="fr_paw" class="paw"/>
          </body>
        </body>
      </body>
      <body name="hl_hip" pos="-0.16 0.08 0">
        <joint name="hl_spread" class="spread"/>
        <geom size="0.025" mass="0.3"/>
        <body name="hl_thigh">
          <joint name="hl_swing" range="-1 2.5"/>
          <geom class="link" mass="0.4"/>
          <body name="hl_shin" pos="0 0 -0.15">
            <joint name="hl_knee" range="-2.6 -0.5"/>
            <geom class="link" mass="0.1"/>
            <geom name="hl_paw" class="paw"/>
          </body>
        </body>
      </body>
      <body name="hr_hip" pos="-0.16 -0.08 0">
        <joint name="hr_spread" class="spread"/>
        <geom size="0.025" mass="0.3"/>
        <body name="hr_thigh">
          <joint name="hr_swing" range="-1 2.5"/>
          <geom class="link" mass="0.4"/>
          <body name="hr_shin" pos="0 0 -0.15">
            <joint name="hr_knee" range="-2.6 -0.5"/>
            <geom class="link" mass="0.1"/>
            <geom name="hr_paw" class="paw"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <!-- Torque motors, as on most real quadrupeds. -->
  <actuator>
    <motor name="fl_spread" joint="fl_spread"/>
    <motor name="fl_swing" joint="fl_swing"/>
    <motor name="fl_knee" joint="fl_knee"/>
    <motor name="fr_spread" joint="fr_spread"/>
    <motor name="fr_swing" joint="fr_swing"/>
    <motor name="fr_knee" joint="fr_knee"/>
    <motor name="hl_spread" joint="hl_spread"/>
    <motor name="hl_swing" joint="hl_swing"/>
    <motor name="hl_knee" joint="hl_knee"/>
    <motor name="hr_spread" joint="hr_spread"/>
    <motor name="hr_swing" joint="hr_swing"/>
    <motor name="hr_knee" joint="hr_knee"/>
  </actuator>
  <keyframe>
    <key name="stand" qpos="0 0 0.24 1 0 0 0  0 0.75 -1.5  0 0.75 -1.5  0 0.75 -1.5  0 0.75 -1.5"/>
  </keyframe>
</mujoco>
