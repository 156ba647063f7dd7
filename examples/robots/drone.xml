<mujoco model="drone">
  <option timestep="0.005" density="1.2" viscosity="1.8e-5"/>
  <include file="floor.xml"/>
  <worldbody>
    <body name="frame" pos="0 0 0.03">
      <freejoint/>
      <geom type="box" size="0.07 0.05 0.03" mass="0.9" pos="0.01 0 0" rgba="0.15 0.4 0.75 1"/>
      <replicate count="4" euler="0 0 90" sep="_">
        <geom type="capsule" fromto="0 0 0 0.14 0.14 0.02" size="0.008" mass="0.03"/>
        <geom type="cylinder" pos="0.14 0.14 0.03" size="0.09 0.003" mass="0.06" rgba="0.95 0.5 0.1 0.8"/>
        <site name="rotor" pos="0.14 0.14 0.03" size="0.01"/>
      </replicate>
    </body>
  </worldbody>
  <!-- Hovering takes about 3.1 N from each rotor, far below the middle of its range. -->
  <actuator>
    <motor name="front_left" site="rotor_0" ctrlrange="0 14" gear="0 0 1 0 0 0.02"/>
    <motor name="back_left" site="rotor_1" ctrlrange="0 14" gear="0 0 1 0 0 -0.02"/>
    <motor name="back_right" site="rotor_2" ctrlrange="0 14" gear="0 0 1 0 0 0.02"/>
    <motor name="front_right" site="rotor_3" ctrlrange="0 14" gear="0 0 1 0 0 -0.02"/>
  </actuator>
</mujoco>
