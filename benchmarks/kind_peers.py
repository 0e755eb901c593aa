"""Other libraries' refits of the models in `model_kinds`, each from the parent's estimate if the library allows it.

Methods that took longer at 5,000 rows are left out: Fisher scoring in superglm, Newton's method for statsmodels' count
models, glmmTMB for dispersion models, and lme4's `glmer`. DHARMa with `refit=TRUE` calls these same refits.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
import statsmodels.api as sm
import superglm
from statsmodels.discrete.truncated_model import TruncatedLFNegativeBinomialP, TruncatedLFPoisson

from tailcheck.numerics.arrays import FloatArray

from .model_kinds import PREDICTORS, TERMS
from .r_process import run_r
from .timing import measure_seconds

type Refit = Callable[[FloatArray], object]

_BUDGET_SECONDS = 0.5  # for the refits of one peer
_BFGS_OPTIONS = {"method": "bfgs", "maxiter": 200, "skip_hessian": True}


def _create_superglm_refit(family_class: type, varying_count: int, data: pd.DataFrame) -> Refit:
    """The first `varying_count` parameters have predictors. superglm takes no starting values."""
    family, features = family_class(), data[PREDICTORS]
    predictors = [
        getattr(family, parameter.name)(*(PREDICTORS if index < varying_count else ()))
        for index, parameter in enumerate(family.parameters)
    ]
    model = superglm.SuperLSS(family, *predictors, separation="ignore")
    return lambda y: model.fit(features, y, retain_rows=False)


def _create_warm_started_refit(build_model: Callable, y: FloatArray, **options: object) -> Refit:
    start = build_model(y).fit(disp=0, maxiter=500).params
    return lambda y: build_model(y).fit(start_params=start, disp=0, **options)


def _create_inflated_refit(model_class: type, data: pd.DataFrame) -> Refit:
    x = sm.add_constant(data[PREDICTORS].to_numpy())
    build_model = partial(model_class, exog=x, exog_infl=x)
    return _create_warm_started_refit(build_model, data.y.to_numpy(), **_BFGS_OPTIONS)


def _create_hurdle_refit(model_class: Callable, options: dict[str, object], data: pd.DataFrame) -> Refit:
    """A logit model of the zeros, and a model of the positive rows."""
    x, y = sm.add_constant(data[PREDICTORS].to_numpy()), data.y.to_numpy()
    refits = [
        _create_warm_started_refit(lambda y: sm.Logit(y == 0, x, check_rank=False), y, skip_hessian=True),
        _create_warm_started_refit(lambda y: model_class(y[y > 0], x[y > 0]), y, **options),
    ]
    return lambda y: [refit(y) for refit in refits]


_GAMMA_GLM = partial(sm.GLM, family=sm.families.Gamma(sm.families.links.Log()))
SUPERGLM_REFITS = {
    "gamma, dispersion": partial(_create_superglm_refit, superglm.GammaLS, 2),
    "lognormal, dispersion": partial(_create_superglm_refit, superglm.LogNormalLS, 2),
    "negative_binomial, dispersion": partial(_create_superglm_refit, superglm.NegativeBinomialLS, 2),
    "generalized_gamma": partial(_create_superglm_refit, superglm.GeneralizedGammaLSS, 1),
    "pareto": partial(_create_superglm_refit, superglm.GeneralizedParetoLSS, 1),
}
STATSMODELS_REFITS = {
    "gamma, hurdle": partial(_create_hurdle_refit, _GAMMA_GLM, {}),
    "lognormal, hurdle": partial(_create_hurdle_refit, lambda y, x: sm.OLS(np.log(y), x), {}),
    "poisson, hurdle": partial(_create_hurdle_refit, TruncatedLFPoisson, _BFGS_OPTIONS),
    "negative_binomial, hurdle": partial(_create_hurdle_refit, TruncatedLFNegativeBinomialP, _BFGS_OPTIONS),
    "poisson, inflated": partial(_create_inflated_refit, sm.ZeroInflatedPoisson),
    "negative_binomial, inflated": partial(_create_inflated_refit, sm.ZeroInflatedNegativeBinomialP),
}

# Each `create_` function fits `data`, and returns a function that refits a response. gamlss keeps its default of 20
# cycles, although it has not converged by then for GB2.
_R_PROGRAM = """
create_gamlss <- function(formula, ...) {
  library(gamlss)
  parent <- gamlss(formula, data = data, trace = FALSE, ...)
  function(y) {
    data$y <- y
    gamlss(formula, data = data, trace = FALSE, start.from = parent, ...)
  }
}
create_glmmTMB <- function(formula, ...) {
  library(glmmTMB)
  parent <- glmmTMB(formula, data, se = FALSE, ...)
  start <- Filter(length, parent$obj$env$parList(parent$fit$par))
  function(y) {
    data$y <- y
    glmmTMB(formula, data, se = FALSE, start = start, ...)
  }
}
create_lme4 <- function(formula) {
  parent <- lme4::lmer(formula, data, REML = FALSE, control = lme4::lmerControl(calc.derivs = FALSE))
  function(y) lme4::refit(parent, y)
}
refit <- create_%s(%s)
seconds <- c()
for (y in data[startsWith(names(data), "replicate")]) {
  if (sum(seconds) < %f) seconds <- c(seconds, sum(system.time(refit(y), gcFirst = FALSE)[1:2]))
}
cat(median(seconds))
"""
_FORMULA, _GROUP_FORMULA = f"y ~ {TERMS}", f"y ~ {TERMS} + (1 | group)"
_GAMLSS_FAMILIES = {
    "gamma, dispersion": f"GA, sigma.formula = ~ {TERMS}",
    "lognormal, dispersion": f"LOGNO, sigma.formula = ~ {TERMS}",
    "negative_binomial, dispersion": f"NBI, sigma.formula = ~ {TERMS}",
    "weibull": "WEI",
    "generalized_gamma": "GG",
    "gb2": "GB2",
    "burr": "GB2, nu.start = 1, nu.fix = TRUE",
    "log_logistic": "GB2, nu.start = 1, nu.fix = TRUE, tau.start = 1, tau.fix = TRUE",
    "pareto": "PARETO2",
}
# The package, and the arguments of its `create_` function.
R_REFITS = {
    **{name: ("gamlss", f"{_FORMULA}, family = {family}") for name, family in _GAMLSS_FAMILIES.items()},
    "gamma, groups": ("glmmTMB", f"{_GROUP_FORMULA}, family = Gamma('log')"),
    "poisson, groups": ("glmmTMB", f"{_GROUP_FORMULA}, family = poisson"),
    "gaussian, groups": ("lme4", _GROUP_FORMULA),
}


def time_peers(name: str, data: pd.DataFrame, responses: list[FloatArray], rscript: str | None) -> dict[str, float]:
    """By peer that fits the model `name`: the median processor seconds of a refit to one of `responses`."""
    seconds = {}
    for peer, factories in (("superglm", SUPERGLM_REFITS), ("statsmodels", STATSMODELS_REFITS)):
        if name in factories:
            seconds[peer] = _time_refit(factories[name](data), responses)
    if rscript and name in R_REFITS:
        peer, arguments = R_REFITS[name]
        columns = {f"replicate{index}": y for index, y in enumerate(responses)}
        program = _R_PROGRAM % (peer, arguments, _BUDGET_SECONDS)
        seconds[peer] = float(run_r(rscript, program, data.assign(**columns))[-1])
    return seconds


def _time_refit(refit: Refit, responses: list[FloatArray]) -> float:
    refit(responses[-1])  # loads any kernels
    replicates = cycle(responses)
    return measure_seconds(lambda: refit(next(replicates)), _BUDGET_SECONDS, time.process_time)
