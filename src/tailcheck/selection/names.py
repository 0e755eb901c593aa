"""The name of a candidate: its family, a suffix if its dispersion varies, and one if its zeros have a model."""

from ..families import CALIBRATED_PREFIX, get_family_title, parse_family
from ..models.zeros import ZERO_LIKELIHOODS, ZeroModel, get_title_prefix

DISPERSION_SUFFIX = "+dispersion"


def split_zero_suffix(name: object) -> tuple[str, ZeroModel | None]:
    """The name without "+hurdle" or "+inflated", and which of the two it had."""
    text = str(name).strip()
    zero_model = next((form for form in ZERO_LIKELIHOODS if text.endswith(f"+{form}")), None)
    return text.removesuffix(f"+{zero_model}") if zero_model else text, zero_model


def split_candidate_name(name: object) -> tuple[str, bool]:
    """The canonical name of the family, and whether the dispersion varies."""
    text = split_zero_suffix(name)[0]
    family, is_calibrated = parse_family(text.removesuffix(DISPERSION_SUFFIX))
    return CALIBRATED_PREFIX * is_calibrated + family.name, text.endswith(DISPERSION_SUFFIX)


def replace_family(name: object, family: str) -> str:
    """`family` with the suffixes of `name`."""
    zero_model = split_zero_suffix(name)[1]
    return family + DISPERSION_SUFFIX * split_candidate_name(name)[1] + (f"+{zero_model}" if zero_model else "")


def get_candidate_title(name: str) -> str:
    family, has_dispersion_model = split_candidate_name(name)
    prefix = get_title_prefix(split_zero_suffix(name)[1], parse_family(family)[0].discrete)
    return prefix + get_family_title(family) + DISPERSION_SUFFIX * has_dispersion_model
