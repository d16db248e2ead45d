# SuSiE's 90% credible sets of at most 50 columns, one to a line, with columns counted from 0.
# The arguments are a file of doubles, holding y and then each column of X, and the number of rows.
arguments <- commandArgs(trailingOnly = TRUE)
cells <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
table <- matrix(cells, nrow = as.integer(arguments[2]))
fit <- suppressMessages(susieR::susie(table[, -1], table[, 1], coverage = 0.9))
for (set in fit$sets$cs) if (length(set) <= 50) cat(set - 1, "\n")
