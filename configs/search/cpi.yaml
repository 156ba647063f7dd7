algo.step: tag(log,interval(0.02,1))
