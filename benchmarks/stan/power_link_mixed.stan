// A power logit or probit with a random intercept, and with one correlated random slope if q = 2.
// It has plinkglm's default priors and working coordinates, and its effects are non-centred.
// One row is one trial.
functions {
  vector log_probability(vector z, int probit) {
    if (probit) return log(0.5 * erfc(-z / sqrt2()));
    return log_inv_logit(z);
  }
}
data {
  int<lower=0, upper=1> probit;
  int p;
  int<lower=1, upper=2> q;
  int n_groups;
  int n_events;
  int n_nonevents;
  matrix[n_events, p] events;  // the first column is the constant
  matrix[n_nonevents, p] nonevents;
  vector[n_events] events_count;
  vector[n_nonevents] nonevents_count;
  array[n_events] int events_group;
  array[n_nonevents] int nonevents_group;
  vector[n_events] events_z;  // the variable with the random slope
  vector[n_nonevents] nonevents_z;
  matrix[p, p] whiten;  // from coefficients of the whitened columns to those of the original ones
  vector[p] prior_scale;
  vector[q] spread;  // 1, and the standard deviation of z
}
transformed data {
  real rate = (sum(events_count) + 0.5) / (sum(events_count) + sum(nonevents_count) + 1);
}
parameters {
  vector[p] t;
  real<lower=-2, upper=2> log_alpha;
  vector<lower=0>[q] t_sd;
  cholesky_factor_corr[q] L;
  vector[n_groups] u;
  vector[(q - 1) * n_groups] v;
}
transformed parameters {
  vector[p] beta;
  vector[q] sigma;
  {
    real level = pow(rate, exp(-log_alpha));
    real center = probit ? inv_Phi(level) : logit(level);
    real density = probit ? exp(std_normal_lpdf(center)) : level * (1 - level);
    real s = (1 - rate) * level / (exp(log_alpha) * density);
    beta = s * (whiten * t);
    beta[1] += center;
    sigma = s * t_sd ./ spread;
  }
}
model {
  real alpha = exp(log_alpha);
  vector[n_groups] intercept = sigma[1] * u;
  vector[n_events] eta1 = events * beta + intercept[events_group];
  vector[n_nonevents] eta0 = nonevents * beta + intercept[nonevents_group];
  if (q == 2) {
    vector[n_groups] slope = sigma[2] * L[2, 1] * u + sigma[2] * L[2, 2] * v;
    eta1 += events_z .* slope[events_group];
    eta0 += nonevents_z .* slope[nonevents_group];
    L ~ lkj_corr_cholesky(2);
    v ~ std_normal();
  }
  t ~ student_t(3, 0, prior_scale);
  t_sd ~ student_t(3, 0, 2.5);
  u ~ std_normal();
  target += alpha * dot_product(events_count, log_probability(eta1, probit));
  target += dot_product(nonevents_count, log1m_exp(alpha * log_probability(eta0, probit)));
}
generated quantities {
  real correlation = L[q, 1];
}
