"""Runs a model over a large set of inputs on a local Dask cluster.

usage: dask_batches.py MODEL IN.npz OUT.npz BATCH_SIZE
"""

import sys

import numpy as np
from dask.distributed import Client

import qnn


def main(source: str, inputs: str, outputs: str, batch_size: int) -> None:
    model = qnn.compile(source, threads=1)  # Dask supplies the parallelism
    feeds = dict(np.load(inputs))
    count = len(next(iter(feeds.values())))
    batches = [
        {name: array[start : start + batch_size] for name, array in feeds.items()}
        for start in range(0, count, batch_size)
    ]
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        shipped = client.scatter(model, broadcast=True, hash=False)  # once to each worker
        results = client.gather([client.submit(qnn.Model.run, shipped, batch) for batch in batches])
    joined = {name: np.concatenate([result[name] for result in results]) for name in results[0]}
    np.savez(outputs, allow_pickle=False, **joined)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
