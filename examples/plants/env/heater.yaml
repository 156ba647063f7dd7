defaults: [logs]
path: trials                 # a CSV file, or a folder of them. One file is one trial.
time: Time
observations: [T1]
actions: {Q1: [0, 100]}
commands: {setpoint: {range: [30, 60]}}
limits: {T1: [null, 65]}
cost:
  T1: {target: command.setpoint}
  action_change: {weight: 0.01}
