# Prints the CPU time of a SimDesign study of R's tmle with main-terms GLMs, on the scenario "binary".
# Usage: Rscript studies.R REPLICATES ROWS
suppressMessages({
  library(SimDesign)
  library(tmle)
})
arguments <- as.integer(commandArgs(trailingOnly = TRUE))

generate <- function(condition, fixed_objects) {
  n <- condition$n
  w <- data.frame(w1 = runif(n, -1, 1), w2 = runif(n, -1, 1), w3 = rbinom(n, 1, 0.5))
  a <- rbinom(n, 1, plogis(-0.2 + 1.2 * w$w1 + 0.6 * w$w2 + 0.4 * w$w3))
  list(w = w, a = a, y = rbinom(n, 1, plogis(-0.8 + 1.5 * w$w1 + 0.8 * w$w2 - 0.6 * w$w3 + a)))
}
analyse <- function(condition, dat, fixed_objects) {
  fit <- tmle(
    dat$y, dat$a, dat$w,
    family = "binomial", Qform = Y ~ A + w1 + w2 + w3, gform = A ~ w1 + w2 + w3,
    cvQinit = FALSE, prescreenW.g = FALSE, evalATT = FALSE
  )$estimates$ATE
  c(estimate = fit$psi, lower = fit$CI[1], upper = fit$CI[2])
}
summarise <- function(condition, results, fixed_objects) c(estimate = mean(results$estimate))
study <- function(replicates) {
  runSimulation(
    createDesign(n = arguments[2]), replicates, generate, analyse, summarise,
    seed = 1, save = FALSE, verbose = FALSE
  )
}

invisible(study(3))
seconds <- system.time(found <- study(arguments[1]))
cat(sprintf('\n{"cpu": %f, "estimate": %.10g}\n', seconds[["user.self"]] + seconds[["sys.self"]], found$estimate))
