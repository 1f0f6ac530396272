# grf's causal forest at its defaults, on one thread. Writes the RMSE of its out-of-bag effects for each table.
# Usage: Rscript forest.R results/effects
suppressMessages(library(grf))
folder <- commandArgs(trailingOnly = TRUE)[1]
dir.create(file.path(folder, "grf"), showWarnings = FALSE)
for (path in list.files(file.path(folder, "tables"), full.names = TRUE)) {
  output <- file.path(folder, "grf", basename(path))
  if (file.exists(output)) next
  table <- read.csv(path)
  x <- model.matrix(~ . - 1, table[setdiff(names(table), c("a", "y", "effect"))])
  forest <- causal_forest(x, table$y, table$a, num.threads = 1, seed = 1)
  rmse <- sqrt(mean((predict(forest)$predictions - table$effect)^2))
  write.csv(data.frame(rmse), output, row.names = FALSE)
}
