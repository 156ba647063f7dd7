# A 1 kg quadrotor that recovers from a shove and hovers.
defaults: [mjcf]
path: quadrotor.xml
cost: cost.yaml
keyframe: hover
control_period: 0.03
position_noise: 0.3
velocity_noise: 0.3
