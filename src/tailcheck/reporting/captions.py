"""How to read each table and plot, for someone who is sent the page and has not seen the manual."""

EXCEEDANCES = (
    "How many rows exceed each threshold, against the number that the model expects. "
    "A ratio above 1 means that the model understates the risk. A row’s own 99% quantile is the amount that the model "
    "says it exceeds once in 100 times. A p below 0.05 is hard to put down to chance."
)
FITTED = "The interval and p allow for the model having been fitted to these rows."
HELD_OUT = "p asks whether the family is right; fixed p, whether these very predictions are calibrated."
OUT_OF_FOLD = "Each row is counted against a fit that did not see it."
PREDICTED = "p comes from simulation, and fixed p is exact."
LAYERS = (
    "The total loss in each layer, against the total that the model expects. A ratio above 1 means that the model "
    "underprices the layer. The interval holds even if the model is wrong."
)
BALANCE = (
    "The observed total against the total that the model expects, for all rows and by group. A ratio above 1 means "
    "that the model underprices the group. About one interval in twenty misses 1 by chance. A variable shows its 20 "
    "largest groups."
)
REMEDIES = (
    "Each remedy was fitted. The more negative the change in AIC, the more it improves the fit. The ratio is the "
    "actual count over the expected one, and should be near 1."
)
CHECKS = (
    "A row's residual is its percentile in its own distribution, on the normal scale. Each statistic of the residuals "
    "stands beside its range when the model is right. A star marks those behind the verdict."
)
STATISTICS = {
    "skewness": "asymmetry to the right",
    "kurtosis": "weight of both tails",
    "largest": "the largest residual",
    "upper_tail": "weight past the 95% point",
    "lower_tail": "weight below the 5% point",
    "normality": "distance from the normal distribution",
    "spread": "standard deviation",
    "zeros": "zeros observed less expected",
    "zero_trend": "a pattern in the zeros",
    "trend": "a pattern in the mean",
    "spread_trend": "a pattern in the spread",
    "serial": "correlation of neighbours",
    "random_effects": "distance of the random intercepts from the normal distribution",
}
EXTREMES = (
    "The rows farthest up their own distribution. The last column is the chance that, under a correct model, "
    "the largest of all rows is as extreme."
)
PLOTS = {
    "tail": "At 1 in 100: the rows above the amount that the model says each exceeds once in 100 times, over the "
    "number expected. Above the band the model understates such values; below it, it overstates them.",
    "mean_excess": "By how much a response above each threshold exceeds it, on average. The model's line should stay "
    "near the band. Below it, the model understates the cost of large values.",
    "balance": "The observed total over the expected one, for all rows and by group. Where a line lies wholly to the "
    "right of 1, the model underprices that group; to the left, it overprices it.",
    "qq": "Sorted residuals against the normal distribution. A correct model's whole curve stays inside the band. "
    "The most extreme rows are named.",
    "worm": "The QQ plot with the diagonal taken out. A U means more skew than the model has; a rise at the right, a "
    "heavier upper tail.",
    "pit": "Where each response falls in its own distribution. A correct model's bars end inside the band. The last "
    "bar holds the top 5% or more, and can be short under a heavy tail: judge the tail by the tail ratio.",
    "fitted": "The marked 10, 50 and 90% points of the residuals should follow the dashed lines. A bend is a missed "
    "curve; a funnel, a changing spread.",
    "predictor": "The marked points should follow the dashed lines here too. This is the predictor along which the "
    "residuals change most.",
    "bootstrap": "One statistic of the data, against its values in data sets simulated from the model. A line far "
    "from the histogram is a misfit.",
}
CALIBRATED_PLOT = (
    "A calibrated model follows its own rows here by construction: judge it by the counts that are out of fold."
)
COMPARISON_TABLES = (
    "Lower AIC is better. The verdict and p say whether each family passes its own check, and the tail verdict "
    "whether its upper tail does.",
    "Each row is scored by a fit that did not see it. The log score judges the whole distribution, and the tail "
    "score its top tenth. A gap of under two standard errors may be noise.",
    "The family whose expected counts lie closest to the observed ones has the better tail. Where a threshold "
    "differs by family, each one's observed count is in brackets.",
    "The total loss in each layer, and each family's observed over expected. A ratio above 1 underprices the layer.",
    "The observed total of all rows against each family's. A ratio above 1 underprices the whole portfolio.",
    "For one row near the median of every fit. These figures follow from each model, and do not say which is right.",
)
COMPARISON_PLOTS = {
    "tail": "At 1 in 100: the rows above the amount that a family says each exceeds once in 100 times, over the "
    "number expected. The right family stays near 1; one above it understates such values.",
    "worm": "Sorted residuals less their normal quantiles. The right family stays near 0. A rise at the right means "
    "that the data's upper tail is heavier than the family's.",
    "balance": "The observed total over each family's, with its 95% interval. To the right of 1, the family "
    "underprices that group.",
}
