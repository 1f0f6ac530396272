"""How much the default estimate on the RHC table depends on the seed.

The arguments are the table's path and, if not 20, the number of seeds.
"""

import sys
import time
import warnings

import pandas as pd

import tmlekit as tk

if __name__ == "__main__":
    warnings.simplefilter("ignore", tk.TmlekitWarning)
    data = pd.read_csv(sys.argv[1], keep_default_na=False)
    covariates = list(data.columns.drop(["Y", "A"]))
    rows = []
    for seed in range(int(sys.argv[2]) if len(sys.argv) > 2 else 20):
        start = time.process_time()
        ate = tk.TMLE(seed=seed, n_jobs=1).fit(data, outcome="Y", treatment="A", covariates=covariates)["ate"]
        rows.append((ate.estimate, ate.std_error, time.process_time() - start))
    table = pd.DataFrame(rows, columns=["estimate", "std_error", "cpu_seconds"])
    print(table.describe())
    print(f"SD over seeds: {table['estimate'].std() / table['std_error'].mean():.3f} standard errors")
