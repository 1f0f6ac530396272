# Prints the CPU time and estimate of one R peer, with its packages loaded beforehand.
# Usage: Rscript peers.R JOB table.csv
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[2])
columns <- function(prefix) grep(paste0("^", prefix, "[0-9]"), names(table), value = TRUE)

point <- function(...) tmle::tmle(table$Y, table$A, table[columns("w")], ...)$estimates$ATE$psi
over_time <- function(...) {
  lmtp::lmtp_tmle(
    table, columns("A"), "Y", columns("w"), as.list(columns("L")),
    shift = lmtp::static_binary_on, mtp = FALSE, folds = 5, control = lmtp::lmtp_control(...)
  )$estimate@x
}
stack <- c("SL.glm", "SL.glmnet", "SL.xgboost")
jobs <- list(
  tmle_default = list(c("tmle", "dbarts", "gam"), point),
  stack = list(c("tmle", "xgboost"), function() {
    point(Q.SL.library = stack, g.SL.library = stack, V.Q = 3, V.g = 3, prescreenW.g = FALSE, evalATT = FALSE)
  }),
  grf_outcomes = list("grf", function() {
    forest <- grf::multi_arm_causal_forest(table[columns("w")], as.matrix(table[columns("y")]), factor(table$a), num.threads = 1)
    grf::average_treatment_effect(forest)$estimate[1]
  }),
  lmtp = list(c("lmtp", "SuperLearner"), over_time),
  lmtp_lean = list(c("lmtp", "SuperLearner"), function() over_time(.learners_outcome_folds = 2, .learners_trt_folds = 2))
)

job <- jobs[[arguments[1]]]
for (package in job[[1]]) suppressMessages(library(package, character.only = TRUE))
set.seed(0)
seconds <- system.time(estimate <- suppressWarnings(job[[2]]()))
cat(sprintf('\n{"cpu": %f, "estimate": %.10g}\n', seconds[["user.self"]] + seconds[["sys.self"]], estimate))
