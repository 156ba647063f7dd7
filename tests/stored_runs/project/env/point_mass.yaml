# Push a mass on a line to the origin.
schema: point_mass:PointMassSettings
cost:
  position: {weight: 1}
  velocity: {weight: 0.1}
  action: {weight: 0.01}
