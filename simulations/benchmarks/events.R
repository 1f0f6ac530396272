# Prints the CPU time and estimate of riskRegression::ate with Cox models, standard errors included.
# Usage: Rscript events.R table.csv
suppressMessages({library(riskRegression); library(survival); library(prodlim)})
data.table::setDTthreads(1)
table <- transform(read.csv(commandArgs(trailingOnly = TRUE)[1]), a = factor(a))

run <- function(d) {
  event <- CSC(Hist(years, status) ~ a + w1 + w2 + w3 + w4 + w5, d)
  loss <- coxph(Surv(years, status == 0) ~ a + w1 + w2 + w3 + w4 + w5, d, x = TRUE)
  treatment <- glm(a ~ w1 + w2 + w3 + w4 + w5, binomial, d)
  # known.nuisance gives the influence-curve standard error, which is much the faster of its two.
  ate(event, treatment, loss, data = d, times = 5, cause = 1, estimator = "AIPTW", known.nuisance = TRUE, verbose = FALSE)
}
invisible(run(table[1:300, ]))
seconds <- c()
while (sum(seconds) < 2) {
  used <- system.time(fit <- run(table))
  seconds <- c(seconds, used[["user.self"]] + used[["sys.self"]])
}
cat(sprintf('\n{"cpu": %f, "estimate": %.10g}\n', median(seconds), fit$diffRisk$estimate))
