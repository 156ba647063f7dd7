<mujoco model="quadrotor">
  <option timestep="0.005" integrator="implicitfast" density="1.2" viscosity="1.8e-5"/>
  <include file="scene.xml"/>

  <default>
    <default class="arm">
      <geom type="capsule" size="0.01" mass="0.05" rgba="0.25 0.25 0.28 1"/>
    </default>
    <default class="rotor">
      <geom type="cylinder" size="0.09 0.003" mass="0.05" rgba="0.95 0.5 0.1 0.8"/>
      <site size="0.012" rgba="0.1 0.1 0.1 1"/>
      <!-- Thrust in newtons, which follows its command with a lag of 30 ms. Hovering takes 2.45 N a rotor. -->
      <general ctrlrange="0 5" dyntype="filterexact" dynprm="0.03"/>
    </default>
  </default>

  <worldbody>
    <body name="quadrotor" pos="0 0 0.03">
      <freejoint/>
      <geom type="box" size="0.06 0.06 0.025" mass="0.7" rgba="0.15 0.4 0.75 1"/>
      <geom class="arm" fromto="-0.2 0 0 0.2 0 0"/>
      <geom class="arm" fromto="0 -0.2 0 0 0.2 0"/>
      <geom class="rotor" pos="0.2 0 0.02" rgba="0.85 0.15 0.1 0.8"/>
      <geom class="rotor" pos="0 0.2 0.02"/>
      <geom class="rotor" pos="-0.2 0 0.02"/>
      <geom class="rotor" pos="0 -0.2 0.02"/>
      <site class="rotor" name="front" pos="0.2 0 0.02"/>
      <site class="rotor" name="left" pos="0 0.2 0.02"/>
      <site class="rotor" name="back" pos="-0.2 0 0.02"/>
      <site class="rotor" name="right" pos="0 -0.2 0.02"/>
    </body>
  </worldbody>

  <!-- Neighbouring rotors spin opposite ways, so their drag turns the frame opposite ways. -->
  <actuator>
    <general class="rotor" name="front" site="front" gear="0 0 1 0 0 0.03"/>
    <general class="rotor" name="left" site="left" gear="0 0 1 0 0 -0.03"/>
    <general class="rotor" name="back" site="back" gear="0 0 1 0 0 0.03"/>
    <general class="rotor" name="right" site="right" gear="0 0 1 0 0 -0.03"/>
  </actuator>

  <keyframe>
    <key name="hover" qpos="0 0 2 1 0 0 0" act="2.45 2.45 2.45 2.45" ctrl="2.45 2.45 2.45 2.45"/>
  </keyframe>
</mujoco>
