# The control for robust training: one variant to train on, and the same three to test.
train: 1
test: 3
