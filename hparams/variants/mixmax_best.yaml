# Yeminy et al.: the one-dimensional estimator, from the most probable component.
estimator: max
best_only: true
floor: [[0, 0.35], [1150, 0.18]]  # eq. 15; the paper gives no values
