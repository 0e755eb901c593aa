# Reads cases from the directory in the first argument, and prints flexsurv's log-likelihood of each as CSV.
suppressMessages({library(flexsurv); library(survival)})
directory <- commandArgs(TRUE)[1]
cases <- read.csv(file.path(directory, "cases.csv"))
for (k in seq_len(nrow(cases))) {
  rows <- read.csv(file.path(directory, cases$file[k]))
  response <- if (cases$scheme[k] == "rounded") "Surv(start, end, type = 'interval2')" else "Surv(start, end, is_exact)"
  formula <- as.formula(paste(response, "~", paste(grep("^x", names(rows), value = TRUE), collapse = " + ")))
  control <- list(reltol = 1e-15, maxit = 2000, ndeps = rep(1e-5, sum(grepl("^x", names(rows))) + 2))
  loglik <- tryCatch(flexsurvreg(formula, data = rows, dist = cases$dist[k], hessian = FALSE, control = control)$loglik,
                     error = function(error) NaN)
  cat(sprintf("%.10f\n", loglik))
}
