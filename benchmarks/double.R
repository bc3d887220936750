# Time gamlss on a gamma double GLM with log links.
# Usage: Rscript double.R DATA.csv MEAN_FORMULA DISPERSION_FORMULA REPEATS
# Prints the shortest time in seconds and the log likelihood. Loading the data is not timed.
suppressMessages(library(gamlss))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
seconds <- Inf
for (run in seq_len(as.integer(arguments[4]))) {
  start <- Sys.time()
  fit <- gamlss(as.formula(arguments[2]), sigma.formula = as.formula(arguments[3]),
                family = GA, data = rows, trace = FALSE)
  seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf("%.6f %.6f\n", seconds, logLik(fit)))
