"""Fit several candidate models to the same rows, say why any cannot take part, and choose one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..bootstrap.progress import track_progress
from ..errors import FitError, InputError, Option
from ..families import DISPERSION, FAMILIES, POWER, get_family, parse_family
from ..fitting.folds import FOLD_COUNT
from ..numerics.arrays import FloatArray
from ..selection.cross_validation import score_held_out_rows
from ..selection.names import get_candidate_title, replace_family, split_candidate_name, split_zero_suffix
from ..selection.recommendation import Recommendation, describe_recommendation, find_contenders, recommend_candidate
from ..selection.scoring import summarize_scores
from .bindings import ColumnBindings
from .calibration import calibrate_model
from .data import Data
from .encoders import Encoder, MatrixEncoder
from .estimator import EstimatorEncoder
from .fitting import FitOptions, prepare_fit
from .model import BoundModel
from .model_rounding import copy_rounding
from .rounding import get_rounding_unit
from .rounding_unit import find_rounding_unit
from .row_selection import is_whole
from .terms import quote_name
from .zero_candidates import add_zero_suffixes, is_inflation_plausible, is_zero_model_requested

# Each list is in order of preference, which breaks ties.
_COUNT_CANDIDATES = ("poisson", "negative_binomial")
_AMOUNT_CANDIDATES = ("gamma", "lognormal", "inverse_gaussian", "tweedie", "weibull", "generalized_gamma", "gb2")
# These extend a candidate above, and take part only where that one does and the options leave room for them.
_EXTENDED_CANDIDATES = (
    "gamma+dispersion",
    "lognormal+dispersion",
    "calibrated_gamma",
    "calibrated_lognormal",
    "calibrated_gamma+dispersion",
)
_MAX_MEDIAN_COUNT = 100  # as a median: whole numbers beyond it are more likely rounded amounts
_MIN_ROWS_PER_DISPERSION_COEFFICIENT = 20
_MIN_DISTINCT_AMOUNTS = 30
_MIN_MISSING_ZEROS = 10


@dataclass
class Candidates:
    """Models of the same rows, by the name of the candidate. `add` fits one more."""

    encoder: Encoder
    table: Data
    bindings: ColumnBindings
    options: FitOptions
    are_rates: bool
    models: dict[str, BoundModel] = field(default_factory=dict)
    errors: dict[str, InputError | FitError] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str) -> None:
        try:
            model = self._share_rounding(self._fit_candidate(name))
            _validate_same_response(model, next(iter(self.models.values()), model))
            self.models[name] = model
        except (InputError, FitError) as error:
            self.errors[name] = error

    def _share_rounding(self, model: BoundModel) -> BoundModel:
        """A unit that matters to one candidate applies to all, as a density cannot be ranked against a probability."""
        first = next(iter(self.models.values()), model)
        if not self.bindings.is_rounding_automatic or first.schema.family.discrete or model.schema.family.discrete:
            return model
        self.models = {name: copy_rounding(other, model) for name, other in self.models.items()}
        return copy_rounding(model, first)

    def is_too_slow(self, name: str) -> bool:
        """Rounded fits need tails at every step, which are slow for these two. Calibration covers their shapes."""
        first = next(iter(self.models.values()), None)
        if first is None or get_rounding_unit(first.observations) is None:
            return False
        family_name = split_candidate_name(name)[0]
        return family_name == "gb2" or (
            family_name == "tweedie" and self.options.power is None and bool(first.fit.y.all())
        )

    def is_extension_applicable(self, name: str) -> bool:
        family_name, has_dispersion_model = split_candidate_name(name)
        zero_model = split_zero_suffix(name)[1]
        if (base := self.models.get(get_family(family_name).name + f"+{zero_model}" * bool(zero_model))) is None:
            return False
        spec = base.fit.spec
        column_count = 2 if isinstance(self.encoder, EstimatorEncoder) else base.fit.rows.matrix.columns
        return not has_dispersion_model or bool(
            DISPERSION in spec.constants
            and spec.estimator != "pearson"
            and 1 < column_count <= np.count_nonzero(base.fit.y) / _MIN_ROWS_PER_DISPERSION_COEFFICIENT
        )

    def _fit_candidate(self, name: str) -> BoundModel:
        family_name, has_dispersion_model = split_candidate_name(name)
        (family, is_calibrated), options = parse_family(family_name), self.options
        if is_calibrated and (first_stage := self.models.get(replace_family(name, family.name))):
            return calibrate_model(first_stage)
        options = replace(
            options,
            family=family_name,
            power=options.power if family.has_parameter(POWER) else None,
            dispersion=options.dispersion if family.has_dispersion else "auto",
        )
        if has_dispersion_model:
            options = self._add_dispersion_model(options)
        if zero_model := split_zero_suffix(name)[1]:
            options = self._add_zero_model(replace(options, zero_model=zero_model))
        # As in an import, every count family then takes the weights as exposure, so all model the same counts.
        imported = self.are_rates and family.discrete
        model = prepare_fit(self.encoder, self.table, self.bindings, options, imported).fit()
        has_own_matrix = self.options.dispersion_matrix is not None or self.options.zero_matrix is not None
        if (has_dispersion_model or zero_model) and isinstance(self.encoder, MatrixEncoder) and not has_own_matrix:
            return replace(model, schema=replace(model.schema, reuses_matrix=True))
        return model

    def _add_dispersion_model(self, options: FitOptions) -> FitOptions:
        """The dispersion gets the predictors of the mean."""
        if options.dispersion_formula is not None or options.dispersion_matrix is not None:
            raise InputError(t"{Option('dispersion_formula')} already models the dispersion of every family.")
        if not isinstance(self.encoder, MatrixEncoder):
            return replace(options, dispersion_formula=self.encoder.default_formula)
        return replace(options, dispersion_matrix=self._get_matrix())

    def _add_zero_model(self, options: FitOptions) -> FitOptions:
        """Unless the user gave others, the zeros get the predictors of the mean, and a hurdle the log exposure too."""
        if options.zero_formula is not None or options.zero_matrix is not None:
            return options
        if isinstance(self.encoder, MatrixEncoder):
            return replace(options, zero_matrix=self._get_matrix())
        if isinstance(self.encoder, EstimatorEncoder) and options.zero_model == "inflated":
            return replace(options, zero_formula="~ 1")  # which keeps the estimator's means
        formula, exposure = self.encoder.default_formula, self.bindings.exposure
        if options.zero_model == "hurdle" and isinstance(exposure, str):
            formula += f" + np.log({quote_name(exposure)})"
        return replace(options, zero_formula=formula)

    def _get_matrix(self) -> object:
        return self.table.frame.set_axis(self.table.labels) if len(self.table.frame.columns) else self.table.matrix


def fit_candidates(
    encoder: Encoder, table: Data, families: Sequence[str] | str | None, bindings: ColumnBindings, options: FitOptions,
    progress: bool | None,
) -> Candidates:  # fmt: skip
    """By default the candidates are those that suit the responses."""
    y = encoder.read_response(table)
    candidates = Candidates(encoder, table, bindings, options, _are_rates(y, table, bindings))
    if families is None:
        names, candidates.notes = _choose_candidates(y, bindings, candidates.are_rates)
    else:
        given = [families] if isinstance(families, str) else families
        names = tuple(dict.fromkeys(replace_family(name, split_candidate_name(name)[0]) for name in given))
    if not names:
        raise InputError(f"families is empty. Leave it out, or choose from: {', '.join(FAMILIES)}.")
    _add_candidates(candidates, names, families is None, bool(np.any(y == 0)), progress)
    if families is None and names == _COUNT_CANDIDATES and _are_rounded_amounts(candidates):
        note = "The responses are whole numbers but lack the zeros that counts would have, so were taken as amounts."
        candidates = replace(candidates, models={}, errors={}, notes=[note])
        _add_candidates(candidates, _AMOUNT_CANDIDATES, True, False, progress)
    if not candidates.models:
        raise next(iter(candidates.errors.values()))
    if families is not None and candidates.errors and not options.positive_only and np.any(y == 0):
        candidates.notes.append(
            "The response has zeros. To model them, use zero_formula; to compare the positive amounts alone, use "
            "positive_only."
        )
    return candidates


def fit_best_model(encoder: Encoder, table: Data, bindings: ColumnBindings, options: FitOptions) -> BoundModel:
    """The model of ``family="auto"``."""
    candidates = fit_candidates(encoder, table, None, bindings, options, progress=None)
    fits = {name: model.fit for name, model in candidates.models.items()}
    scored = {name: fits[name] for name in (next(iter(fits)), *find_contenders(fits))}  # the first defines the folds
    held_out = score_held_out_rows(scored, None, np.random.default_rng(0), progress=None)
    recommendation = recommend_candidate(fits, held_out, summarize_scores(held_out))
    return get_recommended_model(candidates, recommendation, is_cross_validated=True)


def get_recommended_model(candidates: Candidates, choice: Recommendation, is_cross_validated: bool) -> BoundModel:
    """The chosen model, with the reason among its notes."""
    method = f"by {FOLD_COUNT}-fold cross-validation" if is_cross_validated else "on the validation rows"
    note = (
        f"Chose {get_candidate_title(choice.name)}{f' {method}' * choice.is_scored}. {describe_recommendation(choice)}"
    )
    if candidates.errors:
        note += f" Left out: {', '.join(map(get_candidate_title, candidates.errors))}; `compare` says why."
    model = candidates.models[choice.name]
    return replace(model, notes=[*model.notes, *candidates.notes, note], is_chosen=True)


def _add_candidates(
    candidates: Candidates, names: Sequence[str], is_default: bool, has_zeros: bool, progress: bool | None
) -> None:
    families = (get_family(split_candidate_name(name)[0]) for name in names)
    if candidates.options.power is not None and not any(family.has_parameter(POWER) for family in families):
        raise InputError("Only the Tweedie family takes a power, and it is not among those compared.")
    names = add_zero_suffixes(names, candidates.options, has_zeros) if is_default else names
    if isinstance(candidates.encoder, EstimatorEncoder) and not is_zero_model_requested(candidates.options):
        # A count hurdle has a slope on the estimator's means, so it could win without any fault in the zeros.
        names = [name for name in names if name not in [f"{family}+hurdle" for family in _COUNT_CANDIDATES]]
    extensions = add_zero_suffixes(_EXTENDED_CANDIDATES, candidates.options, has_zeros) if is_default else []
    with track_progress(len(names) + len(extensions), "fits", progress) as advance:
        for name in (*names, *extensions):
            if is_default and not is_inflation_plausible(name, candidates.models):
                title = get_candidate_title(split_zero_suffix(name)[0])
                candidates.notes.append(f"No zero-inflated {title} model was fitted: {title} accounts for the zeros.")
            elif is_default and candidates.is_too_slow(name):
                candidates.errors[name] = InputError("It is slow to fit to rounded responses. Name it to compare it.")
            elif name in names or candidates.is_extension_applicable(name):
                candidates.add(name)
            advance(1)


def _are_rates(y: FloatArray, table: Data, bindings: ColumnBindings) -> bool:
    """Whether the responses are counts divided by their weights, as claim frequencies often are."""
    if bindings.weights is None:
        return False
    counts = y * table.to_floats(table.resolve_values(bindings.weights, "weights")[0], "weights")
    y, counts = y[np.isfinite(counts)], counts[np.isfinite(counts)]
    is_small = np.any(counts > 0) and np.median(counts[counts > 0]) <= _MAX_MEDIAN_COUNT
    return bool(is_small and is_whole(counts).all() and not is_whole(y).all())


def _choose_candidates(y: FloatArray, bindings: ColumnBindings, are_rates: bool) -> tuple[tuple[str, ...], list[str]]:
    """The candidates when the user names none, and a note if that took a guess."""
    y = y[np.isfinite(y)]
    has_scale = bool(bindings.get_assigned().keys() & {"exposure", "offset"})
    if bindings.trials is not None or (np.isin(y, (0, 1)).all() and not has_scale):
        return ("binomial",), []
    if are_rates:
        note = "The responses times their weights are whole, so were taken as counts. Name families to change that."
        return _COUNT_CANDIDATES, [note]
    are_whole = bool(np.all(y == np.round(y)) and np.all(y >= 0) and np.any(y > 0))
    are_large = are_whole and np.median(y[y > 0]) > _MAX_MEDIAN_COUNT
    # Amounts spread in proportion to their size; even large counts start small or stay close to Poisson.
    are_counts = are_whole and not (are_large and y.var() > 100 * y.mean())
    are_counts = are_counts and "rounding" not in bindings.get_assigned() and find_rounding_unit(y) in (None, 1)
    kind = "counts" if are_counts else "amounts"
    notes = [f"The responses are whole numbers and were taken as {kind}. Name the families to choose otherwise."]
    is_guess = are_large or (are_whole and y.min() > 1)
    return _COUNT_CANDIDATES if are_counts else _AMOUNT_CANDIDATES, notes if is_guess else []


def _are_rounded_amounts(candidates: Candidates) -> bool:
    """Whether whole numbers, such as delays in minutes, take many values and have none of the zeros of counts."""
    model = candidates.models.get("negative_binomial")
    if model is None or candidates.are_rates or model.fit.y.min() == 0:
        return False
    expected_zeros = model.fit.distribution.cdf(0).sum()
    return bool(expected_zeros > _MIN_MISSING_ZEROS and np.unique(model.fit.y).size >= _MIN_DISTINCT_AMOUNTS)


def _validate_same_response(model: BoundModel, first: BoundModel) -> None:
    if model.schema.family.discrete != first.schema.family.discrete:
        raise InputError(
            f"A density and a probability mass cannot be compared, so it cannot be ranked with {first.family_name}."
        )
    if not np.array_equal(model.fit.y, first.fit.y):
        raise InputError(
            f"Its weights make it a model of another response than {first.family_name}'s. Pass counts with exposure."
        )
