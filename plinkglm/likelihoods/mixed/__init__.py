"""The marginal likelihood of a binary model with normal random effects for one grouping factor.

`regression` and `covariance` define the coordinates, and `groups` prepares the data. `likelihood`
turns both into `integrands`, one per group and parameter vector. `quadrature` chooses nodes for
each, from a `lattice` or from `panels`, and `scores` differentiates on those nodes. `shared` is a
faster way to the values alone, and `laplace` a cruder one. `draws` samples the effects, and
`average` integrates them out of a prediction.
"""
