"""The methods that every distribution shares."""

from collections.abc import Callable, Mapping
from dataclasses import FrozenInstanceError
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..errors import InputError, Option
from ..numerics import elementary
from ..numerics.arrays import BoolArray, FloatArray, FloatLike, as_kernel_array, ignore_float_errors, select_where
from ..numerics.jit import log1mexp
from ..numerics.streams import RandomStreams, draw_replicate_keys
from ..numerics.table import EXACT, Tables
from .domain import NUMBER, POSITIVE, PROBABILITY, Domain
from .layer import Layer, validate_layer_bounds
from .layer_means import EXACT_TOLERANCE, TILE_TOLERANCE, StopLoss, compute_layer_means, integrate_survival
from .quantiles import compute_quantiles
from .sample import LogTails, PitInterval, RowIndex, Sample, compute_normal_score

type Seed = int | np.random.Generator | None

_OUTSIDE_SUPPORT = np.array([[-np.inf, 0.0], [0.0, -np.inf]])  # both log tails, below the support and above it
_CHUNK_ROWS = 2**14  # so that the temporary arrays stay in cache


def create_generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except TypeError, ValueError:
        raise InputError(
            t"{Option('rng')} (the seed) must be a whole number from 0 up, a NumPy generator or None, not {rng!r}."
        ) from None


def validate_defined(values: FloatArray) -> FloatArray:
    if np.count_nonzero(np.isnan(values)):
        raise InputError("These values are too extreme to compute in double precision. Rescale the response.")
    return values[()]


def as_read_only(values: ArrayLike) -> FloatArray:
    view = np.asarray(values, dtype=float).view()
    view.flags.writeable = False
    return view[()]


class Distribution:
    """One immutable distribution per row. Parameters and arguments broadcast against each other.

    A subclass names its parameters, and gives `compute_log_tails` and `compute_log_density` for responses inside
    its support, and the three moments. The other hooks have general implementations.
    """

    name: ClassVar[str]
    parameter_names: ClassVar[tuple[str, ...]]
    support: Domain = POSITIVE
    discrete = False
    is_recorded = False  # of a response after truncation, censoring or rounding
    tables: Tables = EXACT  # how a tile of replicates evaluates special functions

    # Hooks

    @cached_property
    def mean(self) -> FloatArray:
        """The mean of each row."""
        raise NotImplementedError

    @property
    def variance(self) -> FloatArray:
        """The variance of each row."""
        raise NotImplementedError

    @property
    def skewness(self) -> FloatArray:
        """The skewness of each row."""
        raise NotImplementedError

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        """log P(Y <= y) and log P(Y > y)."""
        raise NotImplementedError

    def compute_log_density(self, sample: Sample) -> FloatArray:
        raise NotImplementedError

    @cached_property
    def log_zero_probability(self) -> FloatArray | None:
        """log P(Y = 0), or None for a distribution without an atom there."""
        return None

    @property
    def upper_bound(self) -> FloatLike:
        return np.inf

    @property
    def log_location_scale(self) -> tuple[FloatArray, FloatArray]:
        """A location and a scale of log Y, by which calibration standardises a positive amount."""
        low, median, high = (np.log(self.ppf(special.ndtr(score))) for score in (-1, 0, 1))
        return np.asarray(median), np.asarray(high - low) / 2

    def compute_deviance(self, sample: Sample) -> FloatArray:
        """Twice the log-likelihood lost against the location that fits each response best."""
        raise InputError(f"The {self.name} distribution defines no deviance. Use quantile residuals.")

    def compute_deviance_signs(self, sample: Sample) -> FloatArray:
        """Values with the sign of the deviance residuals."""
        return sample.y - self.mean

    def draw(self, streams: RandomStreams) -> Sample:
        return Sample(compute_quantiles(self, streams.draw_uniform(), is_upper=True))

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray | None:
        """The exact quantile at normal score `z`, where a formula gives it."""
        return None

    def find_easy_quantiles(self, probability: FloatArray) -> FloatArray | None:
        """The quantiles at lower-tail `probability` that need no general search, and NaN for the others."""
        return None

    def approximate_quantile(self, z: FloatArray) -> FloatArray:
        """A starting value for the search: the quantile of the lognormal with the same two moments."""
        log_variance = np.log1p(np.minimum(self.variance / self.mean / self.mean, 1e300))
        return self.mean * elementary.exp(np.sqrt(log_variance) * z - log_variance / 2)

    def approximate_relative_spread(self) -> FloatArray:
        """The scale of the search's steps in log y, which is at most 1."""
        return np.asarray(np.fmin(np.sqrt(self.variance) / self.mean, 1.0))

    def compute_atom_log_tails(self, y: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The logs of P(Y < y), P(Y = y) and P(Y > y) at atoms, from one evaluation of the tails."""
        mass, is_upper = self.compute_log_density(Sample(y)), y >= self.mean
        cdf, sf = self.evaluate_log_tails(np.where(is_upper, y, y - 1))
        other = log1mexp(np.logaddexp(np.where(is_upper, sf, cdf), mass))
        return np.where(is_upper, other, cdf), mass, np.where(is_upper, sf, other)

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        """The probability interval of each response in a tile of shape (replicates, rows)."""
        return PitInterval(as_kernel_array(compute_normal_score(*self.evaluate_log_tails(sample.y))))

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        """`sf` for a tile of replicates, to an absolute 1e-9 where tables make that quicker."""
        return elementary.exp(self.evaluate_log_tails(threshold)[1])

    def compute_stop_loss(self, y: FloatArray) -> StopLoss | None:
        """E[max(Y - y, 0)] for `y` inside the support, where a formula gives it."""
        return None

    def look_up_stop_loss(self, y: FloatArray) -> StopLoss | None:
        """`compute_stop_loss` for a tile of replicates, through tables where they make that quicker."""
        return self.compute_stop_loss(y)

    def compute_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        """`layer_mean` for a tile of replicates, within `TILE_TOLERANCE`. It is 0 where `lower >= upper`."""
        fall_back = type(self).compute_exact_layer_mean
        return compute_layer_means(self, lower, upper, self.look_up_stop_loss, TILE_TOLERANCE, fall_back)

    def compute_exact_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        """`layer_mean` without validation. It is 0 where `lower >= upper`."""
        return compute_layer_means(self, lower, upper, self.compute_stop_loss, EXACT_TOLERANCE, integrate_survival)

    # Public methods

    def positive(self) -> Distribution:
        """Condition on Y > 0.

        Returns
        -------
        Distribution
            The distribution of each row given that its response is positive.

        Examples
        --------
        >>> import tailcheck as tc
        >>> float(tc.Poisson(2).positive().cdf(0))
        0.0
        """
        return self

    def logcdf(self, y: ArrayLike) -> FloatArray:
        """Compute log P(Y <= y).

        Parameters
        ----------
        y : array_like
            Responses: one for all rows, or one per row.

        Returns
        -------
        numpy.ndarray
            One value per row.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).logcdf(1):.4f}")
        -0.4587
        """
        return validate_defined(self._evaluate_log_tail(y, is_upper=False))

    def logsf(self, y: ArrayLike) -> FloatArray:
        """Compute log P(Y > y), accurately however far out.

        Parameters
        ----------
        y : array_like
            Responses: one for all rows, or one per row.

        Returns
        -------
        numpy.ndarray
            One value per row.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).logsf(2000):.4f}")
        -2000.0000
        """
        return validate_defined(self._evaluate_log_tail(y, is_upper=True))

    def cdf(self, y: ArrayLike) -> FloatArray:
        """Compute P(Y <= y).

        Parameters
        ----------
        y : array_like
            Responses: one for all rows, or one per row.

        Returns
        -------
        numpy.ndarray
            One value per row.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).cdf(1):.4f}")
        0.6321
        """
        return self._evaluate_tail(y, is_upper=False)

    def sf(self, y: ArrayLike) -> FloatArray:
        """Compute P(Y > y), strictly.

        Parameters
        ----------
        y : array_like
            Responses: one for all rows, or one per row.

        Returns
        -------
        numpy.ndarray
            One value per row.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).sf(1):.4f}")
        0.3679
        """
        return self._evaluate_tail(y, is_upper=True)

    @ignore_float_errors
    def logpdf(self, y: ArrayLike) -> FloatArray:
        """Compute the log density, or the log mass at an atom.

        Parameters
        ----------
        y : array_like
            Responses: one for all rows, or one per row.

        Returns
        -------
        numpy.ndarray
            One value per row.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).logpdf(3):.4f}")
        -3.0000
        """
        values = self.validate_argument("y", y, NUMBER)
        is_inside = self.support.contains(values) & (values <= self.upper_bound)
        result = np.full(values.shape, -np.inf)
        result[is_inside] = self.select_rows(is_inside).compute_log_density(Sample(values[is_inside]))
        return validate_defined(result)

    def ppf(self, u: ArrayLike) -> FloatArray:
        """Compute the smallest y with P(Y <= y) >= u.

        Parameters
        ----------
        u : array_like
            Probabilities: one for all rows, or one per row.

        Returns
        -------
        numpy.ndarray
            One value per row.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).ppf(0.5):.4f}")
        0.6931
        """
        return validate_defined(compute_quantiles(self, self.validate_argument("u", u, PROBABILITY), is_upper=False))

    def isf(self, q: ArrayLike) -> FloatArray:
        """Compute the smallest y with P(Y > y) <= q.

        Parameters
        ----------
        q : array_like
            Probabilities: one for all rows, or one per row.

        Returns
        -------
        numpy.ndarray
            One value per row.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).isf(0.01):.4f}")
        4.6052
        """
        return validate_defined(compute_quantiles(self, self.validate_argument("q", q, PROBABILITY), is_upper=True))

    def limited_mean(self, limit: ArrayLike) -> FloatArray:
        """Compute E[min(Y, limit)].

        Parameters
        ----------
        limit : array_like
            One amount for all rows, or one per row. It may be inf.

        Returns
        -------
        numpy.ndarray
            One value per row, which is inf if the expectation does not exist.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).limited_mean(1):.4f}")
        0.6321
        """
        limits, least = self.validate_argument("limit", limit, NUMBER), self.support.low
        if least > -np.inf:
            return validate_defined(
                np.asarray(np.minimum(limits, least) + self.compute_exact_layer_mean(least, limits))
            )
        excess = self.compute_exact_layer_mean(np.where(np.isfinite(limits), limits, 0.0), np.inf)
        return validate_defined(np.where(np.isfinite(limits), self.mean - excess, np.minimum(limits, self.mean)))

    def layer_mean(self, lower: ArrayLike | Layer, upper: ArrayLike | None = None) -> FloatArray:
        """Compute E[min(Y, upper) - min(Y, lower)], accurately however narrow or remote the layer is.

        Parameters
        ----------
        lower : array_like or Layer
            Where the layer starts: one amount for all rows, or one per row. A `Layer` gives both bounds.
        upper : array_like
            Where the layer ends, above `lower`. It may be inf.

        Returns
        -------
        numpy.ndarray
            One value per row, which is inf if the expectation does not exist.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).layer_mean(1, 2):.4f}")
        0.2325
        """
        low, high = validate_layer_bounds(lower, upper)
        self.validate_argument("The layer", np.broadcast_arrays(low, high)[0], NUMBER)
        return validate_defined(self.compute_exact_layer_mean(low, high))

    @ignore_float_errors
    def tail_mean(self, level: ArrayLike) -> FloatArray:
        """Compute the mean of the quantiles above `level`: the tail value at risk.

        An atom at the quantile counts with the part of its mass that lies above `level`.

        Parameters
        ----------
        level : array_like
            Probabilities: one for all rows, or one per row.

        Returns
        -------
        numpy.ndarray
            One value per row, which is inf if the expectation does not exist.

        Examples
        --------
        >>> import tailcheck as tc
        >>> print(f"{tc.Gamma(mean=1, dispersion=1).tail_mean(0.99):.4f}")
        5.6052
        """
        levels = self.validate_argument("level", level, PROBABILITY)
        quantiles = self.ppf(levels)
        is_interior = np.isfinite(quantiles) & (levels < 1)
        excess = self.compute_exact_layer_mean(np.where(is_interior, quantiles, 0.0), np.inf)
        means = np.where(is_interior, quantiles + excess / (1 - levels), quantiles)
        return validate_defined(np.where(levels == 0, self.mean, means))

    @ignore_float_errors
    def rvs(self, size: int | tuple[int, ...] | None = None, rng: Seed = None) -> FloatArray:
        """Draw random responses.

        Parameters
        ----------
        size : int or tuple of int, optional
            A shape that the parameters broadcast to. By default there is one draw per row.
        rng : int or numpy.random.Generator, optional
            The seed. By default it is fresh.

        Returns
        -------
        numpy.ndarray
            The draws, as integers for a count distribution.

        Examples
        --------
        >>> import tailcheck as tc
        >>> tc.Gamma(mean=[1, 2], dispersion=1).rvs((3, 2), rng=0).shape
        (3, 2)
        """
        try:
            result = np.empty(self.shape if size is None else size)
            flattened = self.map_parameters(lambda values: np.broadcast_to(values, result.shape).reshape(-1))
        except TypeError, ValueError:
            raise InputError(f"size={size!r} does not fit parameters of shape {self.shape}.") from None
        key, draws = draw_replicate_keys(create_generator(rng), 1), result.reshape(-1)
        for start in range(0, draws.size, _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            draws[rows] = flattened[rows].draw(RandomStreams(key, draws[rows].size, start)).y[0]
        return validate_defined(result).astype(np.int64 if self.discrete else float, copy=False)

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=2, precision=6):
            arguments = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({arguments})"

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"A distribution is immutable: build a new one instead of assigning {name!r}.")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"A distribution is immutable: {name!r} cannot be deleted.")

    def __getitem__(self, index: RowIndex) -> Self:
        return self.map_parameters(lambda values: np.broadcast_to(values, self.shape)[index])

    __iter__ = None  # indexing alone would make a distribution look like a sequence

    # The rest serves the other packages and is not public.

    @classmethod
    def from_valid(cls, **attributes: object) -> Self:
        """A distribution from values that are known to be valid. They may include those of cached properties."""
        distribution = cls.__new__(cls)
        vars(distribution).update(attributes)
        return distribution

    def initialize_parameters(self, **values: FloatArray) -> None:
        """Keep copies of validated parameters. The first is broadcast, so that the moments have a value per row."""
        shape = get_common_shape(values)
        for index, (name, array) in enumerate(values.items()):
            vars(self)[name] = as_read_only(np.array(as_kernel_array(array, shape) if index == 0 else array))
        vars(self)["shape"] = shape

    @property
    def parameters(self) -> dict[str, FloatArray]:
        return {name: getattr(self, name) for name in self.parameter_names}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast(*self.parameters.values()).shape

    @cached_property
    def zero_probability(self) -> FloatArray:
        return np.zeros(()) if self.log_zero_probability is None else elementary.exp(self.log_zero_probability)

    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        """The distribution with `function` applied to every parameter that is an array."""
        return self.from_valid(
            **{name: as_read_only(function(v)) if np.ndim(v) else v for name, v in self.parameters.items()}
        )

    def broadcast_to_rows(self, row_count: int) -> Self:
        """The same distribution with its first parameter, and so its moments, given for each row."""
        first = self.parameter_names[0]
        return self.from_valid(**self.parameters | {first: np.broadcast_to(self.parameters[first], row_count)})

    def with_tables(self, tables: Tables) -> Self:
        return self.from_valid(**vars(self) | {"tables": tables})

    def compute_typical_values(self) -> FloatArray:
        """The means, or the medians if any mean is infinite."""
        return self.mean if np.isfinite(self.mean).all() else self.ppf(0.5)

    def select_rows(self, is_selected: BoolArray) -> Self:
        return self.map_parameters(lambda values: select_where(values, is_selected))

    def truncate_at_zero(self) -> Distribution:
        """`positive` without validation, for a tile in which some cells may be certain to be 0."""
        return self

    def is_atom(self, y: FloatArray) -> BoolArray:
        if self.discrete or self.log_zero_probability is None:
            return np.full(y.shape, self.discrete)
        return np.equal(y, 0)

    def validate_argument(self, name: str, values: ArrayLike, domain: Domain) -> FloatArray:
        array = domain.validate(name, values)
        if array.shape == self.shape:
            return array
        try:
            return np.broadcast_to(array, np.broadcast_shapes(array.shape, self.shape))
        except ValueError:
            raise InputError(
                f"{name} has shape {array.shape} but the parameters have shape {self.shape}: unequal lengths."
            ) from None

    def _evaluate_log_tail(self, y: ArrayLike, is_upper: bool) -> FloatArray:
        return np.asarray(self.evaluate_log_tails(y)[int(is_upper)])

    def _evaluate_tail(self, y: ArrayLike, is_upper: bool) -> FloatArray:
        return elementary.exp(validate_defined(self._evaluate_log_tail(y, is_upper)))

    @ignore_float_errors
    def evaluate_log_tails(self, responses: ArrayLike) -> LogTails:
        """`compute_log_tails` for any responses, inside the support or not."""
        y = self.validate_argument("y", responses, NUMBER)
        if y.ndim == 1 and y.size > 2 * _CHUNK_ROWS:
            result = np.empty((2, y.size))
            for start in range(0, y.size, _CHUNK_ROWS):
                rows = slice(start, start + _CHUNK_ROWS)
                result[:, rows] = self.map_parameters(partial(_slice_rows, rows)).evaluate_log_tails(y[rows])
            return result
        y = np.floor(y) if self.discrete else y
        low = self.support.low
        is_inside = (y >= low if self.support.includes_low and low > -np.inf else y > low) & (y < self.upper_bound)
        if np.count_nonzero(is_inside) == y.size:
            return self.compute_log_tails(y)
        result = _OUTSIDE_SUPPORT.take(y >= self.upper_bound, axis=1)
        if self.discrete:  # a binomial is often at its upper bound, and a placeholder is cheaper than a subset
            return np.where(is_inside, self.compute_log_tails(np.where(is_inside, y, low)), result)
        if is_inside.any():
            result[:, is_inside] = self.select_rows(is_inside).compute_log_tails(y[is_inside])
        return result


def _slice_rows(rows: slice, values: FloatArray) -> FloatArray:
    return values[rows] if values.size > 1 else values


def get_common_shape(values: Mapping[str, FloatArray]) -> tuple[int, ...]:
    try:
        return np.broadcast(*values.values()).shape
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in values.items())
        raise InputError(f"The parameters have unequal lengths: {shapes}. Give one value, or one per row.") from None
