"""Other libraries' models in the calibration benchmark. Both get the linear terms that our models get."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from formulaic import model_matrix

SUPERGLM_FAMILIES = {
    "superglm gamma": "GammaLS",
    "superglm lognormal": "LogNormalLS",
    "superglm generalized gamma": "GeneralizedGammaLSS",
}


def build_features(dataset, training, testing):
    matrix = model_matrix(dataset.formula.partition("~")[2], training)
    frames = matrix, matrix.model_spec.get_model_matrix(testing)
    return [pd.DataFrame(np.asarray(frame, float)[:, 1:]).add_prefix("x") for frame in frames]


class SuperglmPrediction:
    """Predictors for the mean and the scale. A weight is one more predictor of the scale."""

    def __init__(self, family_name, dataset, training, testing):
        import superglm

        x, self.x = build_features(dataset, training, testing)
        family, columns = getattr(superglm, SUPERGLM_FAMILIES[family_name])(), list(x)
        if dataset.weights:
            for features, rows in ((x, training), (self.x, testing)):
                features["log_weight"] = np.log(rows[dataset.weights].to_numpy(float))
        predictors = [family.mean(*columns), family.scale(*x)]
        predictors += [family.shape()] if hasattr(family, "shape") else []
        self.model = superglm.SuperLSS(family, *predictors).fit(x, training.amount.to_numpy(float))
        self.mean = self.model.predict(self.x)

    def ppf(self, level):
        return self.model.predict_quantile(self.x, level)

    def sf(self, threshold):
        return 1 - self.model.predict_cdf(self.x, threshold)

    def layer_mean(self, lower, upper):
        nodes, weights = np.polynomial.legendre.leggauss(12)
        half_width = np.log(upper / lower) / 2
        amounts = lower * np.exp(half_width * (nodes + 1))
        return half_width * sum(w * amount * self.sf(amount) for w, amount in zip(weights, amounts, strict=True))


@dataclass
class LightgbmPrediction:
    """One quantile model of log Y per level, with default settings. It has no distribution, so it has only `ppf`."""

    dataset: object
    training: pd.DataFrame
    testing: pd.DataFrame

    def ppf(self, level):
        import lightgbm

        x, new = build_features(self.dataset, self.training, self.testing)
        if self.dataset.weights:
            x["weight"], new["weight"] = (
                rows[self.dataset.weights].to_numpy() for rows in (self.training, self.testing)
            )
        parameters = {"objective": "quantile", "alpha": level, "verbose": -1, "num_threads": 1, "seed": 0}
        return np.exp(lightgbm.train(parameters, lightgbm.Dataset(x, np.log(self.training.amount))).predict(new))
