# Five imputations of each replicate's table by mice, with its default methods or with trees.
# Usage: Rscript mice.R tables.csv completed.csv default|cart
suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
tables <- read.csv(arguments[1], stringsAsFactors = TRUE, na.strings = "")
method <- if (arguments[3] == "cart") "cart" else NULL
completed <- lapply(split(tables, tables$replicate), function(table) {
  imputed <- mice(table[names(table) != "replicate"], method = method, seed = table$replicate[1] + 1, printFlag = FALSE)
  cbind(replicate = table$replicate[1], complete(imputed, "long"))
})
write.csv(do.call(rbind, completed), arguments[2], row.names = FALSE)
