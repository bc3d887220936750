// A gamma double GLM with log links, under plinkglm's default priors. It is written from their
// definition, and in whitened coordinates, so that Stan has the same help from them.
functions {
  // The map from coefficients of the whitened columns to those of the original ones. The first
  // column is the constant.
  matrix whitening(matrix design) {
    int n = rows(design);
    int k = cols(design);
    row_vector[k - 1] center = rep_row_vector(1.0 / n, n) * design[ : , 2 : ];
    matrix[n, k - 1] centered = design[ : , 2 : ] - rep_matrix(center, n);
    vector[k - 1] inverse_sd = inv_sqrt(columns_dot_self(centered)' / n);
    matrix[k - 1, k - 1] correlation = crossprod(diag_post_multiply(centered, inverse_sd)) / n;
    matrix[k - 1, k - 1] vectors = eigenvectors_sym(correlation);
    matrix[k - 1, k - 1] root
      = diag_post_multiply(vectors, inv_sqrt(eigenvalues_sym(correlation))) * vectors';
    matrix[k, k] result = identity_matrix(k);
    result[2 : , 2 : ] = diag_pre_multiply(inverse_sd, root);
    result[1, 2 : ] = -center * result[2 : , 2 : ];
    return result;
  }
}
data {
  int n;
  int p;
  int q;
  vector[n] y;
  matrix[n, p] x;
  matrix[n, q] z;
}
transformed data {
  vector[n] log_y = log(y);
  matrix[p, p] to_beta = whitening(x) * sd(log_y) * sqrt((n - 1.0) / n);
  matrix[q, q] to_gamma = whitening(z);
  // The fit with intercepts alone. Its shape solves log(a) - digamma(a) = gap.
  real log_mean = log(mean(y));
  real gap = log_mean - mean(log_y);
  real shape = 0.5 / gap;
  for (i in 1 : 20) {
    shape -= (log(shape) - digamma(shape) - gap) / (1 / shape - trigamma(shape));
  }
}
parameters {
  vector[p] t;
  vector[q] u;
}
transformed parameters {
  vector[p] beta = to_beta * t;
  vector[q] gamma = to_gamma * u;
  beta[1] += log_mean;
  gamma[1] -= log(shape);
}
model {
  vector[n] log_shape = -(z * gamma);
  t ~ student_t(3, 0, 2.5);
  u ~ student_t(3, 0, 2.5);
  y ~ gamma(exp(log_shape), exp(log_shape - x * beta));
}
