// A power-link regression under plinkglm's default priors, in its working coordinates, so that
// Stan has the same help from centring, whitening and the logit scale.
functions {
  vector log_probability(vector z, int baseline) {
    if (baseline == 1) return log_inv_logit(z);
    if (baseline == 2) return log(0.5 * erfc(-z / sqrt2()));
    return log(0.5 + atan(z) / pi());
  }
  real baseline_quantile(real p, int baseline) {
    if (baseline == 1) return logit(p);
    if (baseline == 2) return inv_Phi(p);
    return tan(pi() * (p - 0.5));
  }
  real baseline_log_density(real z, int baseline) {
    if (baseline == 1) return logistic_lpdf(z | 0, 1);
    if (baseline == 2) return std_normal_lpdf(z);
    return cauchy_lpdf(z | 0, 1);
  }
}
data {
  int<lower=1, upper=3> baseline;  // logistic, normal or Cauchy
  int p;
  int n_events;
  int n_nonevents;
  matrix[n_events, p] events;  // the first column is the constant
  matrix[n_nonevents, p] nonevents;
  vector[n_events] events_count;  // how many trials each row stands for
  vector[n_nonevents] nonevents_count;
  matrix[p, p] whiten;  // from coefficients of the whitened columns to those of the original ones
  vector[p] prior_scale;
}
transformed data {
  real rate = (sum(events_count) + 0.5) / (sum(events_count) + sum(nonevents_count) + 1);
}
parameters {
  vector[p] t;
  real<lower=-2, upper=2> log_alpha;
}
transformed parameters {
  vector[p] beta;
  {
    real level = pow(rate, exp(-log_alpha));
    real q = baseline_quantile(level, baseline);
    real s = (1 - rate) * level * exp(-log_alpha - baseline_log_density(q, baseline));
    beta = s * (whiten * t);
    beta[1] += q;
  }
}
model {
  real alpha = exp(log_alpha);
  t ~ student_t(3, 0, prior_scale);
  target += alpha * dot_product(events_count, log_probability(events * beta, baseline));
  target += dot_product(nonevents_count,
                        log1m_exp(alpha * log_probability(nonevents * beta, baseline)));
}
