"""Training: EM for the GMM, gradient descent through the estimator, and export."""
