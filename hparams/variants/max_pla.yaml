# Du and Huo: PLA(3), with the noise estimated anew by EM under MAX.
estimator: pla
noise_frames: 10
noise_iterations: 4
noise_estimator: max
