<mujocoinclude>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.55 0.7 0.9" rgb2="0.95 0.95 1" width="128" height="128"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.6 0.65 0.6" rgb2="0.5 0.55 0.5" width="64" height="64"/>
    <material name="tiles" texture="tiles" texuniform="true"/>
  </asset>
  <worldbody>
    <light pos="0 0 6" directional="true"/>
    <geom name="floor" type="plane" size="10 10 0.1" material="tiles"/>
    <site name="target" pos="0 0 2" size="0.03" rgba="0.1 0.7 0.2 0.6"/>
    <camera name="track" pos="0 -1.6 2.5" xyaxes="1 0 0 0 0.3 0.95"/>
  </worldbody>
</mujocoinclude>
