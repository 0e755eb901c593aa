"""Run an R program on a data frame."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import formulaic
import numpy as np
import pandas as pd

_GLMMTMB_PROGRAM = """
x <- as.matrix(data[-1])
y <- data$y
control <- glmmTMB::glmmTMBControl(optCtrl = list(iter.max = 1000, eval.max = 1000, rel.tol = 1e-14))
fit <- glmmTMB::glmmTMB(y ~ 0 + x, %s = ~ 0 + x, family = %s, control = control)
cat(format(-fit$fit$objective, digits = 15))
"""


def run_r(rscript: str, program: str, data: pd.DataFrame) -> list[str]:
    """The lines that `program` prints. It finds `data` under that name."""
    with TemporaryDirectory() as directory:
        data.to_csv(Path(directory, "data.csv"), index=False)
        Path(directory, "program.R").write_text(f'data <- read.csv("data.csv")\n{program}')
        process = subprocess.run([rscript, "program.R"], cwd=directory, capture_output=True, text=True, check=False)
    if process.returncode:
        raise RuntimeError(f"{rscript} exited with status {process.returncode}:\n{process.stderr}")
    return process.stdout.splitlines()


def fit_glmmtmb(rscript: str, formula: str, data: pd.DataFrame, family: str, second_formula_name: str) -> float:
    """glmmTMB's maximum log-likelihood, with the predictors of `formula` in its argument `second_formula_name` too."""
    y, x = (np.asarray(side, float) for side in formulaic.model_matrix(formula, data))
    rows = pd.DataFrame(np.column_stack([y, np.linalg.qr(x)[0] * np.sqrt(len(x))])).rename(columns={0: "y"})
    return float(run_r(rscript, _GLMMTMB_PROGRAM % (second_formula_name, family), rows)[-1])
