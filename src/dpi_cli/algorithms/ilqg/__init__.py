"""AggreVaTeD-iLQG: Algorithm 1 of Dual Policy Iteration."""
