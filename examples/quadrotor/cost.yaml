# Hover 2 m above the origin, level and facing along x.
body.quadrotor.position: {target: [0, 0, 2], weight: 10}
body.quadrotor.orientation: {target: [1, 0, 0, 0], weight: 1}
body.quadrotor.velocity: {weight: 0.5}
body.quadrotor.angular_velocity: {weight: 0.05}
action: {target: 2.45, weight: 0.05}
