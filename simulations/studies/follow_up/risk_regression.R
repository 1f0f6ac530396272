# riskRegression::ate, told the right terms. Prints the risk difference at five years for each table in a file.
# Usage: Rscript risk_regression.R tables.csv
suppressMessages({library(riskRegression); library(survival); library(prodlim)})
tables <- read.csv(commandArgs(trailingOnly = TRUE)[1])
terms <- "w1 + w2 + w3 + w4 + w5 + w1_squared + w2_w3"

estimate <- function(d) {
  d$a <- factor(d$a)
  model <- function(left, arm) as.formula(paste(left, "~", arm, "+", terms))
  # Only crossing hazards need a baseline for each arm.
  arm <- if (d$scenario[1] == "crossing_hazards") "strata(a)" else "a"
  if (!is.null(d$entry)) {
    # Under delayed entry this is the G-formula, weighted back to the source population.
    event <- coxph(model("Surv(entry, years, status == 1)", arm), d, x = TRUE)
    risk <- function(level) predictRisk(event, transform(d, a = factor(level, 0:1)), 5)
    baseline <- basehaz(event, centered = FALSE)
    at_entry <- c(0, baseline$hazard)[findInterval(d$entry, baseline$time) + 1]
    return(weighted.mean(risk(1) - risk(0), exp(at_entry * predict(event, type = "risk", reference = "zero"))))
  }
  event <- if (any(d$status == 2)) do.call(CSC, list(model("Hist(years, status)", arm), d)) else
    coxph(model("Surv(years, status)", arm), d, x = TRUE)
  # The study's end says nothing of who is lost.
  before_end <- transform(d, status = ifelse(years < 8, status, 1))
  loss <- coxph(model("Surv(years, status == 0)", "a"), before_end, x = TRUE)
  treatment <- glm(as.formula(paste("a ~", terms)), binomial, d)
  fit <- ate(event, treatment, loss, data = d, times = 5, cause = 1, estimator = "AIPTW", se = FALSE, verbose = FALSE)
  fit$diffRisk$estimate
}
for (d in split(tables, tables$replicate)) cat(sprintf("%.10g\n", suppressWarnings(estimate(d))))
