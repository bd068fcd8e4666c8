# Du and Huo: PLA(3), with the noise of the first frames.
estimator: pla
noise_frames: 10
noise_iterations: 0
