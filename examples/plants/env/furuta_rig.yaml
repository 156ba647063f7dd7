defaults: [gym]
id: rigs:FurutaRig-v0
hardware: true
angles: [1]
cost:
  0: {weight: 0.1}                 # the arm, in radians
  1: {shape: log, scale: 0.5}      # the pole's angle from upright
