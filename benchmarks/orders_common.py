"""What the ordering benchmarks share: frames, standard errors and Markdown tables."""

import numpy as np
import pandas as pd
from m5_data import load_store

DEVICE = "cpu:bfloat16"


def read_demand(data, name):
    """Series x dates."""
    if name == "m5":
        return load_store(data, "CA_1").y.iloc[:, 0].unstack().iloc[::10].reset_index(drop=True).astype(float)
    table = pd.read_parquet(data / "demand" / f"{name}.parquet")
    wide = table.pivot(index="series", columns="date", values="demand").T.asfreq("D").T.fillna(0)
    return wide[wide.iloc[:, -400:].mean(axis=1) > 1].astype(float)


def read_vn2(data):
    """Series x weeks: the sales, and whether there was stock."""
    table = pd.read_parquet(data / "field" / "vn2_history.parquet")
    table = table.set_index(["DepartmentGroup", "Department", "Product", "Store", "date"])
    return table["sales"].unstack(), table["in_stock"].unstack()


def long_frame(values, name="sales", times=None):
    """A (series, periods) array as a long frame; by default on a calendar of integers, with no season."""
    times = pd.RangeIndex(values.shape[1]) if times is None else times
    index = pd.MultiIndex.from_product([range(len(values)), times], names=["series", "date"])
    return pd.DataFrame({name: values.ravel()}, index)


def with_error(values, digits=2):
    """The mean of independent `values`, and its standard error."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f}"


def ratio(values, reference, digits=2):
    """The ratio of the means of paired values, and its standard error by the delta method."""
    quotient = np.mean(values) / np.mean(reference)
    return with_error(quotient + (values - quotient * reference) / np.mean(reference), digits)


def print_table(rows, corner):
    """Print a dict of rows, each a dict of cells."""
    columns = list(next(iter(rows.values())))
    lines = [[corner, *columns], ["---"] * (len(columns) + 1)]
    lines += [[label, *(row[column] for column in columns)] for label, row in rows.items()]
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), end="\n\n", flush=True)
