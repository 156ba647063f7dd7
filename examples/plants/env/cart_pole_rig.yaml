defaults: [gym]
id: rigs:CartPoleRig-v0
hardware: true
angles: [1]
cost:
  0: {weight: 0.5}                 # the cart, in metres
  1: {shape: log, scale: 0.5}      # the pole's angle from upright
