# Yeminy et al.: the multidimensional estimator, from all components.
estimator: multidim
best_only: false
floor: [[0, 0.35], [1150, 0.18]]  # eq. 15; the paper gives no values
