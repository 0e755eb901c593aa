"""Log-likelihoods of truncated, censored and rounded real data, against R's flexsurv.

python -m benchmarks.recorded_peers DATA_DIRECTORY [--rscript PATH]

DATA_DIRECTORY holds severity/models.json and the Parquet files that it names.
"""

import argparse
import json
import subprocess
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from formulaic import model_matrix

import tailcheck as tc

DATA_SETS = ("us_bodily_injury", "swedish_motorcycle", "belgian_fire", "rand_costs")
FAMILIES = {"lognormal": "lnorm", "weibull": "weibull"}
MAX_ROWS = 2_000


def load_design(directory, name):
    """The responses over their median, and standardised columns, since the peer's optimiser needs both."""
    entry = json.loads((directory / "severity" / "models.json").read_text())[name]
    y, x = model_matrix(entry["formula"], pd.read_parquet(directory / "severity" / f"{name}.parquet").head(MAX_ROWS))
    x = x.loc[:, x.std() > 0].iloc[:, :4]
    x = ((x - x.mean()) / x.std()).set_axis([f"x{index}" for index in range(x.shape[1])], axis=1)
    return y.iloc[:, 0] / y.iloc[:, 0].median(), x


def record_responses(y, scheme):
    """The recorded responses, the options that declare them, and the peer's columns."""
    if scheme == "rounded":
        y = np.round(y * 4) / 4
        return y, {"rounding": 0.25}, {"start": (y - 0.125).where(y > 0), "end": y + 0.125}
    low, high = np.quantile(y, [0.1, 0.95])
    y = np.minimum(y[y > low], high)
    options = {"truncated_below": low, "censored_at": high, "rounding": None}
    return y, options, {"start": low + 0 * y, "end": y, "is_exact": (y < high).astype(int)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rscript", default="Rscript")
    arguments, cases = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        for data_set, scheme, family in product(DATA_SETS, ("truncated and censored", "rounded"), FAMILIES):
            y, x = load_design(arguments.directory, data_set)
            y, options, columns = record_responses(y, scheme)
            x, file_name = x.loc[y.index], f"{len(cases)}.csv"
            x.assign(**columns).to_csv(work_directory / file_name, index=False)
            model = tc.fit("y ~ .", x.assign(y=y), family=family, dispersion="ml", **options)
            cases.append((data_set, scheme, FAMILIES[family], file_name, model.loglik))
        table = pd.DataFrame(cases, columns=["data", "scheme", "dist", "file", "loglik"])
        table.to_csv(work_directory / "cases.csv", index=False)
        command = [arguments.rscript, str(Path(__file__).with_suffix(".R")), name]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    table["above_flexsurv"] = table["loglik"] - np.array(output.split(), dtype=float)
    print(table.drop(columns="file").to_string(index=False))


if __name__ == "__main__":
    main()
