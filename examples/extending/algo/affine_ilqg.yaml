# The LQR expert on one affine model of the dynamics.
schema: affine_model:AffineIlqgSettings
model: affine
