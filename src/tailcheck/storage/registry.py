"""The tag of every stored type.

Tags, field names and enum values are the file format: renaming or removing one takes a migration. A new field with a
default takes nothing. `Model`, `Report` and `Comparison` register themselves, as they are in higher layers.
"""

import pandas as pd
from scipy import sparse

from .. import distributions
from ..bootstrap import replicate_estimates
from ..diagnostics import balance, bands, estimates, excess, finding, heaps, records, result, variables, verdict
from ..distributions import domain, gaussian, mixture, truncated
from ..families import Parameter
from ..fitting import boundary_levels, covariance, fit, statistics
from ..inputs import aliasing, bindings, data, model, observations, schema
from ..models import basis, calibration, fitted, observation, rows, spec, terms
from ..numerics.matrix import Matrix
from ..selection import recommendation, scoring
from ..selection import records as comparison_records
from . import models, tables
from .codec import register_type


def register_types() -> None:
    # Models
    register_type("bound_model", model.BoundModel, models.split_model, models.build_model, models.remove_rows)
    register_type("input_schema", schema.InputSchema)
    register_type("column_bindings", bindings.ColumnBindings)
    register_type("log_column", data.LogColumn)
    register_type("design", aliasing.Design)
    register_type("aliasing", aliasing.Aliasing)
    register_type("basis", basis.Basis)
    register_type("fitted_model", fitted.FittedModel)
    register_type("model_spec", spec.ModelSpec)
    register_type("predictor", spec.Predictor)
    register_type("penalized_term", terms.PenalizedTerm)
    register_type("parameter", Parameter)
    register_type("estimates", spec.Estimates)
    register_type("calibration", calibration.Calibration)
    register_type("fit_statistics", statistics.FitStatistics)
    register_type("covariance", covariance.Covariance)
    register_type("replicate_estimates", replicate_estimates.ReplicateEstimates)
    register_type("boundary_levels", boundary_levels.BoundaryLevels)

    # Observation schemes
    register_type("exact_observation", observation.ObservationScheme)
    register_type("interval_observation", observation.IntervalObservation)
    register_type("zero_truncation", observation.ZeroTruncation)

    # Training rows
    register_type("fit", fit.Fit)
    register_type("rows", rows.Rows)
    register_type("observations", observations.Observations)
    register_type("data", data.Data)
    register_type("variable", variables.Variable)

    # Reports
    register_type("report_record", records.ReportRecord)
    register_type("model_record", records.ModelRecord)
    register_type("family_record", records.FamilyRecord)
    register_type("checked_rows", records.CheckedRows)
    register_type("estimate", estimates.Estimate)
    register_type(
        "estimate_list",
        estimates.LazyEstimates,
        lambda lazy: {"estimates": lazy.materialize()},
        estimates.LazyEstimates,
    )
    register_type("heap", heaps.Heap)
    register_type("check_result", result.CheckResult)
    register_type("layer_test", result.LayerTest)
    register_type("excess_summary", excess.ExcessSummary)
    register_type("balance", balance.Balance)
    register_type("settings", result.Settings)
    register_type("check", result.Check)
    register_type("threshold_test", result.ThresholdTest)
    register_type("pattern", result.Pattern)
    register_type("group_summary", result.GroupSummary)
    register_type("extremes", result.Extremes)
    register_type("band", bands.Band)
    register_type("ratio", verdict.Ratio)
    register_type("verdict", verdict.Verdict)
    register_type("diagnosis", finding.Diagnosis)
    register_type("finding", finding.Finding)
    register_type("remedy", finding.Remedy)
    register_type("remedy_ranking", finding.RemedyRanking)
    register_type("finding_code", finding.Code)

    # Comparisons
    register_type("comparison_record", comparison_records.ComparisonRecord)
    register_type("candidate_record", comparison_records.CandidateRecord)
    register_type("typical_row", comparison_records.TypicalRow)
    register_type("scores", scoring.Scores)
    register_type("score_difference", scoring.ScoreDifference)
    register_type("scored_threshold", scoring.ScoredThreshold)
    register_type("recommendation", recommendation.Recommendation)

    # Distributions
    register_type("domain", domain.Domain)
    register_type("binomial", distributions.Binomial)
    register_type("gamma", distributions.Gamma)
    register_type("gaussian", distributions.Gaussian)
    register_type("inverse_gaussian", distributions.InverseGaussian)
    register_type("lognormal", distributions.LogNormal)
    register_type("negative_binomial", distributions.NegativeBinomial)
    register_type("poisson", distributions.Poisson)
    register_type("tweedie", distributions.Tweedie)
    register_type("mixture", mixture.Mixture)
    register_type("hurdle", distributions.Hurdle)
    register_type("zero_inflated", distributions.ZeroInflated)
    register_type("zero_truncated", truncated.ZeroTruncated)
    register_type("truncated_gaussian", gaussian.TruncatedGaussian)

    # Tables and matrices
    register_type("slice", slice, lambda s: {"bounds": (s.start, s.stop, s.step)}, lambda bounds: slice(*bounds))
    register_type("matrix", Matrix, tables.split_matrix, tables.build_matrix)
    register_type("sparse_matrix", sparse.csr_array, tables.split_sparse, tables.build_sparse)
    register_type("frame", pd.DataFrame, tables.split_frame, tables.build_frame)
    register_type("series", pd.Series, tables.split_series, tables.build_series)
    register_type("index", pd.Index, tables.split_index, tables.build_index)
    register_type("range_index", pd.RangeIndex, tables.split_range_index, tables.build_range_index)
    register_type("multi_index", pd.MultiIndex, tables.split_multi_index, tables.build_multi_index)
