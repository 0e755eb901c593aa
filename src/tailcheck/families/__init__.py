"""Likelihoods and their derivatives. A new family is a subclass of `Family` and a call of `register_family`."""

from ..errors import InputError
from .base import DISPERSION, LOCATION, Family, Parameter
from .binomial import BinomialFamily
from .generalized_f import BurrFamily, GB2Family, GeneralizedGammaFamily, LogLogisticFamily, ParetoFamily, WeibullFamily
from .negative_binomial import NegativeBinomialFamily
from .normal import GaussianFamily, LogNormalFamily
from .poisson import PoissonFamily
from .power_variance import GammaFamily, InverseGaussianFamily
from .tweedie import POWER, TweedieFamily

__all__ = [
    "AUTO",
    "validate_family_option",
    "normalize_family_name",
    "CALIBRATED_PREFIX",
    "get_family_title",
    "parse_family",
    "validate_calibratable",
    "DISPERSION",
    "FAMILIES",
    "LOCATION",
    "POWER",
    "Family",
    "Parameter",
    "get_family",
    "register_family",
]

CALIBRATED_PREFIX = "calibrated_"  # before the name of a family, for its model with a second stage
AUTO = "auto"  # in place of a family, for the choice of one
FAMILIES: dict[str, type[Family]] = {}


def register_family[F: type[Family]](family: F) -> F:
    FAMILIES[family.name] = family
    return family


def normalize_family_name(name: object) -> str:
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def parse_family(name: object) -> tuple[type[Family], bool]:
    """The family, and whether the name asks for a calibrated model of it."""
    key = normalize_family_name(name)
    if (family := FAMILIES.get(key.removeprefix(CALIBRATED_PREFIX))) is None:
        raise InputError(f"Unknown family {str(name)!r}. Choose from: {', '.join(FAMILIES)}; or {AUTO!r} in a fit.")
    if is_calibrated := key.startswith(CALIBRATED_PREFIX):
        validate_calibratable(family)
    return family, is_calibrated


def get_family(name: object) -> type[Family]:
    return parse_family(name)[0]


def validate_family_option(name: object) -> None:
    if normalize_family_name(name) != AUTO:
        parse_family(name)


def get_family_title(name: str) -> str:
    family, is_calibrated = parse_family(name)
    return "calibrated " * is_calibrated + family.title


def validate_calibratable(family: type[Family]) -> None:
    if not family.is_calibratable():
        names = ", ".join(name for name, other in FAMILIES.items() if other.is_calibratable())
        raise InputError(
            f"Calibration is for positive amounts, so not for the {family.title} family. Use one of: {names}."
        )


register_family(GammaFamily)
register_family(InverseGaussianFamily)
register_family(TweedieFamily)
register_family(LogNormalFamily)
register_family(GaussianFamily)
register_family(PoissonFamily)
register_family(NegativeBinomialFamily)
register_family(BinomialFamily)
register_family(WeibullFamily)
register_family(GeneralizedGammaFamily)
register_family(GB2Family)
register_family(BurrFamily)
register_family(LogLogisticFamily)
register_family(ParetoFamily)
