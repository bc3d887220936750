# Time lme4 on a logit with a random intercept: Rscript mixed.R data.csv formula llf sd beta...
# The numbers are plinkglm's maximum. lme4 gets the fewest nodes that match that log likelihood to
# 1e-3, or Laplace's approximation if no numbers are given. Prints nodes, seconds and llf.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
formula <- as.formula(arguments[2])
known <- as.numeric(arguments[-(1:2)])

nodes <- 1
if (length(known)) {
  for (nodes in seq(3, 25, 2)) {
    deviance <- glmer(formula, data, binomial, nAGQ = nodes, devFunOnly = TRUE)
    if (abs(-deviance(known[-1]) / 2 - known[1]) < 1e-3) break
  }
  rm(deviance)
  invisible(gc())
}
seconds <- system.time(fit <- glmer(formula, data, binomial, nAGQ = nodes))[["elapsed"]]
cat(nodes, seconds, format(as.numeric(logLik(fit)), digits = 15), "\n")
