<mujocoinclude>
  <visual><headlight ambient="0.4 0.4 0.4"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.55 0.7 0.9" rgb2="0.95 0.95 1" width="128" height="128"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.6 0.65 0.6" rgb2="0.5 0.55 0.5" width="64" height="64"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="3 3"/>
  </asset>
  <worldbody>
    <light pos="0 0 6" directional="true"/>
    <geom name="floor" type="plane" size="0 0 0.1" material="tiles" contype="1" conaffinity="1" rgba="1 1 1 1"/>
  </worldbody>
</mujocoinclude>
