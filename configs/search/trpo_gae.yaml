# What `dpi tune` searches when it is given no ranges.
algo.policy_kl: tag(log,interval(0.003,0.3))
algo.noise: tag(log,interval(0.01,1.5))
algo.discount: interval(0.9,0.999)
algo.gae_lambda: interval(0.7,1)
algo.natural_gradient.damping: tag(log,interval(0.003,1))
algo.least_noise: 0.0,0.03,0.1
