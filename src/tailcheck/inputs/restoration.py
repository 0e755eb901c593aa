"""Restore an encoder from its state."""

from formulaic.errors import FormulaicError

from ..errors import InputError
from .column_subset import ColumnSubsetEncoder
from .encoders import Encoder, MatrixEncoder
from .estimator import EstimatorEncoder
from .formula import FormulaEncoder
from .imported_formula import ImportedFormulaEncoder
from .imported_splines import ImportedSplineEncoder
from .state import State
from .training_only import TrainingOnlyEncoder

_ENCODERS = {
    cls.state_type: cls
    for cls in (
        MatrixEncoder,
        FormulaEncoder,
        ImportedFormulaEncoder,
        ImportedSplineEncoder,
        TrainingOnlyEncoder,
        ColumnSubsetEncoder,
        EstimatorEncoder,
    )
}


def restore_encoder(state: State, trusted: bool) -> Encoder:
    """Invert `Encoder.to_state`. Unless `trusted`, a state that could run code is an InputError, and none runs."""
    try:
        return _ENCODERS[state["type"]].from_state(state, trusted)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, SyntaxError, RecursionError, FormulaicError) as error:
        raise InputError(f"The stored encoder is invalid ({type(error).__name__}: {error}).") from error
    except ImportError as error:
        raise InputError(f"The stored model needs the module {error.name!r}, which is not installed.") from error
