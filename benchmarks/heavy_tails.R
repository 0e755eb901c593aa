# Prints the maximum log-likelihood of each heavy-tailed family that flexsurv or gamlss can fit.
# The data frame `data` has the response, then the design without its intercept.
suppressMessages({
  library(flexsurv)
  library(gamlss)
})
rows <- as.matrix(data)
# Both optimisers do best with a response near 1 and standardised columns.
unit <- median(rows[, 1])
frame <- data.frame(y = rows[, 1] / unit, scale(rows[, -1, drop = FALSE]))
terms <- paste(names(frame)[-1], collapse = " + ")

fit_flexsurv <- function(distribution) {
  formula <- as.formula(paste("Surv(y) ~", terms))
  flexsurvreg(formula, data = frame, dist = distribution, hessian = FALSE, control = list(reltol = 1e-12, maxit = 500))$loglik
}
fit_gamlss <- function(family, ...) {
  formula <- as.formula(paste("y ~", terms))
  as.numeric(logLik(gamlss(formula, data = frame, family = family, n.cyc = 200, trace = FALSE, ...)))
}
fits <- list(
  weibull = function() fit_flexsurv("weibull"),
  generalized_gamma = function() fit_flexsurv("gengamma"),
  gb2 = function() fit_flexsurv("genf"),
  burr = function() fit_gamlss(GB2(), nu.start = 1, nu.fix = TRUE),
  log_logistic = function() fit_flexsurv("llogis"),
  pareto = function() fit_gamlss(PARETO2())
)
for (name in names(fits)) {
  loglik <- tryCatch(suppressWarnings(fits[[name]]()), error = function(error) NA)
  if (is.finite(loglik)) cat(name, sprintf("%.6f", loglik - nrow(frame) * log(unit)), "\n")
}
