"""Probability: the Gaussian, small exact posteriors, tail bounds and high dimensions."""
