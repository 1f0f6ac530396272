# Prints the CPU time of grf's causal forest and its out-of-bag effects, at its defaults and on one thread.
# Usage: Rscript effects.R table.csv
suppressMessages(library(grf))
table <- read.csv(commandArgs(trailingOnly = TRUE)[1])
x <- as.matrix(table[grep("^w", names(table))])
seconds <- system.time(predict(causal_forest(x, table$Y, table$A, num.threads = 1, seed = 1)))
cat(seconds[["user.self"]] + seconds[["sys.self"]])
