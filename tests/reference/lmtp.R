# Writes dose.csv, and prints the values of lmtp that tests/core/test_policies.py holds. Run it in this folder.
library(lmtp)

set.seed(1)
n <- 1000
w <- rnorm(n)
a1 <- rnorm(n, 5 + 0.5 * w)
l2 <- rnorm(n, 0.3 * (a1 - 5) + 0.4 * w)
a2 <- rnorm(n, 5 + 0.3 * (a1 - 5) + 0.5 * l2)
observed2 <- rbinom(n, 1, plogis(2 + 0.5 * l2))
y1 <- rnorm(n, 0.5 * a1 + 0.2 * (a1 - 5)^2 + w)
y2 <- ifelse(observed2 == 1, rbinom(n, 1, plogis(0.4 * (a1 + a2 - 10) + 0.5 * l2 - 0.3 * w)), NA)
write.csv(round(data.frame(w, a1, y1, l2, a2, observed1 = 1, observed2, y2), 3), "dose.csv", row.names = FALSE, na = "")
data <- read.csv("dose.csv")

shifts <- list(
  add = function(data, trt) data[[trt]] + 0.5,
  bounded = function(data, trt) ifelse(data[[trt]] + 0.5 <= 7, data[[trt]] + 0.5, data[[trt]]),
  multiply = function(data, trt) data[[trt]] * 0.9
)
roles <- list(
  once = list(trt = "a1", outcome = "y1", outcome_type = "continuous"),
  twice = list(trt = c("a1", "a2"), outcome = "y2", time_vary = list(NULL, "l2"), cens = c("observed1", "observed2"))
)
for (case in names(roles)) {
  for (shift in names(shifts)) {
    common <- list(data = data, baseline = "w", shift = shifts[[shift]], mtp = TRUE, folds = 1)
    fit <- do.call(lmtp_tmle, c(common, roles[[case]], list(control = lmtp_control(.trim = 1))))
    cat(sprintf('("%s", "%s", %.6f, %.6f),\n', case, shift, fit$estimate@x, fit$estimate@std_error))
  }
}
