"""Runs batches of work on local cores or on Dask."""

import io
import os
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from time import sleep
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle
import joblib

from tmlekit._base.errors import OptionError
from tmlekit.batches.fingerprint import CachedFunction

Output = TypeVar("Output")


@contextmanager
def spreading(n_jobs: int, client: Any, *, threads: bool = False) -> Iterator[int]:
    """Choose where ``tk.as_finished`` runs its calls, and give the number of workers there.

    Parameters
    ----------
    n_jobs
        How many local workers to use; -1 for one on every core.
    client
        A Dask client, or its scheduler's address, to use in their place.
    threads
        Whether local workers are threads, and not processes.
    """
    with ExitStack() as stack:
        if client is not None:
            client = stack.enter_context(_connect(client)) if isinstance(client, str) else client
            stack.enter_context(joblib.parallel_config("dask", n_jobs=-1, client=client))
        elif threads:
            stack.enter_context(joblib.parallel_config("threading", n_jobs=n_jobs))
        else:
            watch = {"initializer": _end_with_parent, "initargs": (os.getpid(),)}
            stack.enter_context(joblib.parallel_config("loky", n_jobs=n_jobs, inner_max_num_threads=1, **watch))
        yield max(1, joblib.effective_n_jobs(None))


def as_finished(calls: Iterable[Callable[[], Output]]) -> Iterator[Output]:
    """Run calls on the workers of ``tk.spreading``, and give their outputs in any order.

    Parameters
    ----------
    calls
        Each is taken only when a worker will soon need it.
    """
    parallel = joblib.Parallel(batch_size=1, return_as="generator_unordered")
    outputs: Iterator[Output] = parallel(joblib.delayed(call)() for call in calls)
    return outputs


def pickled(job: Any, user_modules: Iterable[ModuleType], name: str) -> bytes:
    """A job as bytes. The user's code travels by value: a worker may lack its file, or have an older version.

    Parameters
    ----------
    job
        Any object.
    user_modules
        From the ``tk.Fingerprinter`` that has looked at the job.
    name
        What an error calls it.
    """
    with ExitStack() as stack:
        for module in user_modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(file := io.BytesIO()).dump(job)
        except (TypeError, pickle.PicklingError) as error:
            raise OptionError(
                f"{name} cannot be sent to workers ({error}). "
                "Make that object inside the function that uses it, or run with n_jobs=1."
            ) from error
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]  # cloudpickle has no types
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would send a cached function by its name, which a worker cannot import.
        if isinstance(value, CachedFunction):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _end_with_parent(parent: int) -> None:
    """A parent that is killed cannot stop its workers, so each watches for that itself."""

    def watch() -> None:
        while os.getppid() == parent:
            sleep(0.5)
        os._exit(1)

    # On Windows a worker's parent may be a launcher, and its id outlives it.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise OptionError('Running on Dask needs its package: pip install "tmlekit[dask]".') from None
    client: Any = distributed.Client
    try:
        return client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"No Dask scheduler answers at {address!r}: {error}") from error
