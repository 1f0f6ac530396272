# Draws events.csv, and writes what R's survival package makes of it to events_expected.csv.
library(survival)
set.seed(1)
n <- 700
arm <- rbinom(n, 1, 0.45)
entry <- round(rbinom(n, 1, 0.6) * runif(n, 0, 3), 1)
times <- cbind(entry + rexp(n, 0.15), rweibull(n, ifelse(arm, 0.8, 1.5), 6), rexp(n, 0.06))
table <- data.frame(
  arm, entry, time = pmin(ceiling(10 * apply(times, 1, min)) / 10, 8), status = max.col(-times) - 1,
  weight = round(runif(n, 0.5, 3), 1)
)
table$status[table$time == 8] <- 0
table <- table[table$time > table$entry, ]
write.csv(table, "events.csv", row.names = FALSE)

horizons <- c(1, 2.55, 5, 7.5)
cases <- expand.grid(competing = 0:1, late = 0:1, weighted = 0:1, arm = 0:1)
rows <- lapply(split(cases, seq_len(nrow(cases))), function(case) {
  d <- table[table$arm == case$arm, ]
  d$state <- factor(if (case$competing) d$status else as.integer(d$status == 1))
  d$id <- seq_len(nrow(d))
  d$entry <- d$entry * case$late
  d$weight <- d$weight^case$weighted
  fit <- eval(bquote(survfit(Surv(entry, time, state) ~ 1, .(d), weights = weight, id = id)))
  risk <- summary(fit, times = horizons)
  lost <- sapply(horizons, function(h) summary(fit, rmean = h)$table[2, "rmean"])
  influence <- residuals(fit, times = horizons, type = "sojourn", weighted = TRUE, collapse = TRUE)[, 2, ]
  data.frame(
    case, horizon = horizons, risk = risk$pstate[, 2], risk_se = risk$std.err[, 2],
    time_lost = lost, time_lost_se = sqrt(colSums(influence^2)), row.names = NULL
  )
})
write.csv(do.call(rbind, rows), "events_expected.csv", row.names = FALSE)
