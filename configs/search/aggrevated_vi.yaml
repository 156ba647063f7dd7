algo.step: tag(log,interval(0.02,1))
algo.expert_kl: tag(log,interval(0.01,10))
