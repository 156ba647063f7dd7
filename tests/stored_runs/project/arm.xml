<mujoco>
  <worldbody>
    <body name="arm">
      <joint name="shoulder" axis="0 1 0" damping="0.5"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
    </body>
  </worldbody>
  <actuator><motor name="shoulder" joint="shoulder" ctrlrange="-1 3"/></actuator>
</mujoco>
