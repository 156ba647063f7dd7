"""The slow policies whose disadvantage the learner minimises."""
