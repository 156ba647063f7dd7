# The environment as it is (the default).
train: 0
test: 0
