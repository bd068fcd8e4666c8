# Yeminy et al.: the multidimensional estimator, from the most probable component.
estimator: multidim
best_only: true
floor: [[0, 0.35], [1150, 0.18]]  # eq. 15; the paper gives no values
