# BART at dbarts's defaults, with its own propensity as a covariate. Prints the estimate, its spread and interval.
# Usage: Rscript bart.R table.csv population|sample
suppressMessages(library(dbarts))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
set.seed(1)
w <- as.matrix(table[setdiff(names(table), c("y", "a"))])
propensity <- colMeans(pnorm(bart(w, table$a, verbose = FALSE)$yhat.train))
x <- cbind(w, propensity)
seen <- !is.na(table$y)
fit <- bart(cbind(x, a = table$a)[seen, ], table$y[seen], rbind(cbind(x, a = 1), cbind(x, a = 0)), verbose = FALSE)
means <- if (all(table$y[seen] %in% 0:1)) pnorm(fit$yhat.test) else fit$yhat.test
n <- nrow(table)
effects <- means[, 1:n] - means[, n + 1:n]
# A Bayesian bootstrap over the rows turns the sample's average effect into the population's.
weights <- matrix(if (arguments[2] == "population") rexp(length(effects)) else 1, nrow(effects), n)
draws <- rowSums(effects * weights) / rowSums(weights)
cat(mean(rowMeans(effects)), sd(draws), quantile(draws, c(0.025, 0.975)))
