# Du and Huo: MAX, with the noise of the first frames.
estimator: max
noise_frames: 10
noise_iterations: 0
