# Print the CPU seconds of one retuned permutation in glmnet: a path for each inner fold.
# The folder has the targets (people x draws), the values of C, and each fold's rows and PCA scores.
suppressPackageStartupMessages(library(glmnet))
setwd(commandArgs(trailingOnly = TRUE)[1])
read <- function(name) {
  values <- readBin(name, "double", file.size(name) / 8)
  matrix(values[-1], nrow = values[1])
}
targets <- read("targets")
grid <- read("grid")[, 1]
parts <- c(train = "train", test = "test", rows = "rows")
folds <- lapply(list.files(pattern = "^fold"), function(f) lapply(parts, function(p) read(file.path(f, p))))
family <- if (max(targets) > 1) "multinomial" else "binomial"
path <- function(fold, y) {
  lambda <- 1 / (grid * nrow(fold$train))
  fit <- glmnet(
    fold$train, factor(y[fold$rows + 1]),
    family = family, alpha = 0, lambda = lambda, standardize = FALSE
  )
  predict(fit, fold$test, type = "response")
}
invisible(path(folds[[1]], targets[, 1])) # the first call loads packages
spent <- system.time(for (y in asplit(targets, 2)) for (fold in folds) path(fold, y))
cat(spent[["user.self"]] / ncol(targets), "\n")
