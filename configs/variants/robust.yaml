# Robust training: seven variants of the physical parameters to train on, and three to test.
train: 7
test: 3
