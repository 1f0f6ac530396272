# Writes survey.csv, and prints what the survey and mice packages compute on it.
set.seed(1)
psus <- c(2, 3, 2, 4, 2, 3)
frame <- do.call(rbind, lapply(seq_along(psus), function(s) do.call(rbind, lapply(seq_len(psus[s]), function(p) {
  n <- sample(6:14, 1)
  a <- rbinom(n, 1, 0.3 + 0.05 * s)
  data.frame(stratum = s, psu = p, weight = round(s * runif(n, 1, 3), 2), a = a,
             y = round(s + rnorm(1) + a * (1 + 0.3 * s) + rnorm(n), 3))
}))))
write.csv(frame, "survey.csv", row.names = FALSE)

options(digits = 12, survey.lonely.psu = "adjust")
show <- function(name, data, ids) {
  design <- survey::svydesign(ids = ids, strata = ~stratum, weights = ~weight, nest = TRUE, data = data)
  means <- survey::svyby(~y, ~a, design, survey::svymean, covmat = TRUE)
  effect <- survey::svycontrast(means, c(-1, 1))
  cat(name, coef(means)[2], survey::SE(means)[2], coef(effect), survey::SE(effect), survey::degf(design), "\n")
}
show("clusters", frame, ~psu)
show("rows", frame, ~1)
show("lone", frame[frame$stratum != 1 | frame$psu == 1, ], ~psu)

# Five "imputations": the outcome of every fifth row is raised by 2, starting from another row each time.
fits <- lapply(0:4, function(k) lm(I(y + 2 * (seq_along(y) %% 5 == k)) ~ a, frame))
for (freedom in c(Inf, 5)) {
  rows <- do.call(rbind, lapply(fits, function(fit) {
    variance <- if (is.finite(freedom)) {
      sandwich::vcovCL(fit, frame$stratum, type = "HC0")
    } else {
      sandwich::vcovHC(fit, "HC0") * nrow(frame) / (nrow(frame) - 1)
    }
    data.frame(term = "ate", estimate = coef(fit)[["a"]], std.error = sqrt(variance["a", "a"]))
  }))
  pooled <- mice::pool.table(rows, type = "all", dfcom = freedom)
  cat("pooled", freedom, unlist(pooled[c("estimate", "std.error", "df", "fmi")]), "\n")
}
