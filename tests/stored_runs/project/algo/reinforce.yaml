# The plain policy gradient, on a linear policy.
schema: reinforce:ReinforceSettings
