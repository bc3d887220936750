# Time a peer in R: Rscript peers.R TASK PACKAGE DATA.csv FORMULA [ARGUMENT ...]
# Prints the wall and CPU seconds and then the answer, or nothing if the package is missing.
arguments <- commandArgs(trailingOnly = TRUE)
if (!suppressMessages(suppressWarnings(require(arguments[2], character.only = TRUE)))) quit()
rows <- read.csv(arguments[3])
formula <- as.formula(arguments[4])
rest <- arguments[-(1:4)]

tasks <- list(
  # ARGUMENT: the number of quadrature nodes, where 1 is Laplace's approximation.
  mixed = function() logLik(glmer(formula, rows, binomial, nAGQ = as.integer(rest))),
  # ARGUMENTS: the dispersion's formula, and gamlss's name for the family.
  double = function() {
    logLik(gamlss(formula, as.formula(rest[1]), family = rest[2], data = rows, trace = FALSE))
  },
  stepwise = function() logLik(step(glm(formula, binomial, rows), trace = 0))
)

run <- tasks[[arguments[1]]]
times <- NULL
while (sum(times[, 1]) < 1.5 && NROW(times) < 20) {
  start <- Sys.time()
  used <- system.time(answer <- run(), gcFirst = FALSE)
  times <- rbind(times, c(as.numeric(Sys.time() - start, units = "secs"), sum(used[1:2])))
}
cat(format(c(apply(times, 2, min), as.numeric(answer)), digits = 15), "\n")
