algo.fit.learning_rate: tag(log,interval(3e-4,3e-2))
algo.mixing: interval(0,1)
algo.mixing_decay: interval(0.5,1)
algo.target_theta: interval(0.1,0.9)
