algo.step_size: tag(log,interval(0.03,2))
algo.natural_gradient.damping: tag(log,interval(1e-4,1))
algo.mixing: interval(0,1)
algo.mixing_decay: interval(0.5,1)
