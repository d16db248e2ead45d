"""A fitted ranker as one netCDF file. docs/saving.md describes the format."""

import hashlib
import json
import os
import shutil
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from concordant._limits import require_memory
from concordant._table import Schema

from .._design.basis import Basis
from .._design.dictionaries import Dictionary, resolve_dictionary
from .codec import Unsaved, decode, encode
from .credible_sets import Correlations
from .dependence import Dependence
from .diagnosis import Signal
from .draws import Draws, Run
from .inclusion import Inclusion
from .migrations import migrate
from .posterior import Posterior, PriorInclusion

type PathLike = str | os.PathLike[str]

FORMAT_VERSION = 6
# The fields of `Basis` and `Draws` that a file holds, under these names.
_BASIS = (
    *("columns", "categorical", "graded", "direction"),
    *("level_start", "knots", "counts", "table", "layout", "start"),
)
_DRAWS = ("sizes", "covariates", "values")
# A compressed array needs an index of about this size, so smaller ones are left as they are.
_LEAST_COMPRESSED_BYTES = 2048


class Saved(NamedTuple):
    """All that a file holds."""

    estimator: str
    posterior: Posterior
    alike_pairs: np.ndarray
    correlations: Correlations
    dictionary: Any
    prior: Any
    parameters: dict[str, Any]


def save(saved: Saved, path: PathLike) -> None:
    posterior, functions, run = (
        saved.posterior,
        saved.posterior.basis.functions,
        saved.posterior.run,
    )
    learned = posterior.prior.learned if posterior.prior else None
    header = {
        "estimator": saved.estimator,
        "scale": encode(posterior.family),
        "signal": posterior.signal,
        "forced": posterior.prior and list(posterior.prior.forced),
        "inverse_temperature": posterior.inverse_temperature,
        "schema": posterior.schema.to_json(),
        "pairs": encode(posterior.pairs),
        "n_functions": len(functions or ()),
        "dictionary": encode(None if functions else saved.dictionary),
        "prior": encode(saved.prior),
        "parameters": encode(saved.parameters),
        "leading": None if run.leading is None else list(run.leading),
    }
    arrays = {
        "header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8),
        "scores": run.scores,
        "inclusion": np.array(run.inclusion),
        "leading": np.reshape(list((run.leading or {}).values()), (-1, *run.risk.shape)),
        "levels": np.zeros(0, np.uint8) if run.levels is None else run.levels,
        "alike_pairs": saved.alike_pairs,
        "prior_inclusion": posterior.prior.probability if posterior.prior else np.zeros(0),
        "learned_inclusion": np.zeros(0) if learned is None else learned,
        "correlated": saved.correlations.covariates,
        # netCDF has no half precision. The bits that single precision adds are zero, and compress.
        "correlations": saved.correlations.matrix.astype(np.float32),
        "pathway_z": np.zeros(0) if posterior.pathway_z is None else posterior.pathway_z,
        "dependent": posterior.dependence.covariates,
        "dependence": posterior.dependence.correlation,
        **{name: getattr(posterior.basis, name) for name in _BASIS},
        **{name: getattr(posterior.draws, name) for name in _DRAWS},
    }
    tree = posterior.to_tree()
    tree["concordant"] = xr.Dataset(
        {name: ([f"{name}_{i}" for i in range(x.ndim)], x) for name, x in arrays.items()}
    )
    for group in tree.children.values():
        for name, labels in list(group.coords.items()):
            if labels.dtype.kind in "OU":
                group.coords[name] = [_storable(text) for text in labels.values]
    tree.attrs = {"concordant_format": FORMAT_VERSION, "checksum": _checksum(tree)}
    packed = {"zlib": True, "complevel": 1, "shuffle": True}
    encoding = {
        node.path: {
            name: packed for name, x in node.data_vars.items() if x.nbytes > _LEAST_COMPRESSED_BYTES
        }
        for node in tree.children.values()
    }
    _replace(Path(path).expanduser(), tree.to_netcdf(engine="h5netcdf", encoding=encoding))


def _storable(label: str) -> str:
    """Escape what HDF5 cannot hold in a label. The header has the names exactly."""
    return label.encode(errors="backslashreplace").decode().replace("\0", r"\0")


def _checksum(tree: xr.DataTree) -> str:
    digest = hashlib.sha256()
    for group, node in sorted(tree.children.items()):
        for name, variable in sorted(node.variables.items()):
            x = variable.values
            digest.update(json.dumps([group, name, x.shape]).encode())
            if x.dtype.kind in "OUT":
                digest.update(json.dumps(x.tolist()).encode())
            else:
                x = np.ascontiguousarray(x, dtype=x.dtype.newbyteorder("<"))
                digest.update(x.dtype.str.encode())
                digest.update(x.ravel().view(np.uint8).data)
    return digest.hexdigest()


def _replace(path: Path, content: memoryview) -> None:
    """Write beside `path` and then rename, so that a failure leaves the earlier file whole."""
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path.name!r}: there is no folder {path.parent}.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot save over {path}: it is read-only, or not a file.")
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: PathLike, dictionary: Any, estimator: str) -> Saved:
    tree = _read(Path(path).expanduser())
    arrays: dict[Any, Any] = {name: x.values for name, x in tree["concordant"].data_vars.items()}
    header = json.loads(arrays["header"].tobytes())
    migrate(int(tree.attrs["concordant_format"]), header, arrays)
    if header["estimator"] != estimator:
        raise ValueError(f"{path} holds another estimator. Use {header['estimator']}.load.")
    schema, parameters = Schema.from_json(header["schema"]), decode(header["parameters"])

    basis = Basis(**{name: arrays[name] for name in _BASIS})
    exact = tree.children["posterior" if tree.attrs["concordant_format"] == 1 else "exact"]
    risk, watched = (exact.variables[k].values for k in ("risk", "row"))
    draws = Draws(len(risk), basis.start, **{name: arrays[name] for name in _DRAWS})
    pairs = tuple(decode(header["pairs"]))
    if not _fit_together(len(schema.names) + len(pairs), basis, draws, risk.size):
        raise ValueError(f"{path} is damaged or was edited: its arrays do not fit together.")
    if header["n_functions"]:
        basis = _with_functions(basis, schema, dictionary, header["n_functions"])
    elif dictionary is not None and encode(dictionary) != encode(parameters["dictionary"]):
        raise ValueError(
            f"This ranker was saved with dictionary={parameters['dictionary']!r}, not "
            f"{dictionary!r}. It loads without that argument."
        )
    if dictionary is not None and isinstance(parameters["dictionary"], Unsaved | list | tuple):
        parameters["dictionary"] = dictionary

    learned = arrays["learned_inclusion"] if arrays["learned_inclusion"].size else None
    prior = PriorInclusion(arrays["prior_inclusion"], header["forced"], learned)
    stats = {str(name): x.values for name, x in tree["sample_stats"].data_vars.items()}
    # Before format 4 it was estimated from the draws, which must first have passed the check.
    stored = arrays.get("inclusion")
    inclusion = draws.estimate_inclusion() if stored is None else Inclusion(*stored)
    levels, names = arrays["levels"] if arrays["levels"].size else None, header["leading"]
    leading = None if names is None else dict(zip(names, arrays["leading"], strict=True))
    posterior = Posterior(
        schema=schema,
        family=decode(header["scale"]),
        inverse_temperature=decode(header["inverse_temperature"]),
        basis=basis,
        run=Run(
            draws, risk, arrays["scores"], np.array(watched), stats, inclusion, levels, leading
        ),
        signal=header["signal"] and Signal(*header["signal"]),
        pairs=pairs,
        prior=None if prior.forced is None else prior,
        dependence=Dependence(arrays["dependent"], arrays["dependence"]),
        pathway_z=arrays["pathway_z"] if arrays["pathway_z"].size else None,
    )
    return Saved(
        estimator=header["estimator"],
        posterior=posterior,
        alike_pairs=arrays["alike_pairs"],
        correlations=Correlations(arrays["correlated"], arrays["correlations"].astype(np.float16)),
        dictionary=basis.functions or decode(header["dictionary"]),
        prior=decode(header["prior"]),
        parameters=parameters,
    )


def _fit_together(n_columns: int, basis: Basis, draws: Draws, n_draws: int) -> bool:
    """Whether every index is in range. SciPy's sparse arrays would crash on one that is not."""
    d, widths = len(basis), np.diff(basis.start)
    return bool(
        basis.layout.shape == (d, 2)
        and basis.start.shape == basis.level_start.shape == (d + 1,)
        and basis.start[0] == 0
        and (widths >= 0).all()
        and ((basis.columns >= 0) & (basis.columns < n_columns)).all()
        and (basis.layout[:, 0] + widths * basis.layout[:, 1] <= basis.table.size).all()
        and draws.sizes.shape == (n_draws,)
        and draws.sizes.min() >= 0
        and draws.sizes.sum() == draws.covariates.size
        and ((draws.covariates >= 0) & (draws.covariates < d)).all()
        and widths[draws.covariates].sum() == draws.values.size
    )


def _read(path: Path) -> xr.DataTree:
    """Read a whole file, refusing one that is foreign, newer or damaged."""
    with path.open("rb") as file:
        try:
            with xr.open_datatree(file, engine="h5netcdf", mask_and_scale=False) as tree:
                version = int(tree.attrs.get("concordant_format", 0))
                if 1 <= version <= FORMAT_VERSION:
                    require_memory(tree.nbytes, f"Loading {path}")
                    intact = _checksum(tree.load()) == tree.attrs["checksum"]
        except MemoryError:
            raise
        except Exception as error:  # HDF5 reports damage through many types of error.
            raise ValueError(
                f"{path} cannot be read: it is truncated, damaged, or not a netCDF file written by "
                "a ranker's save."
            ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the version {FORMAT_VERSION} that "
            "this release reads. Upgrade concordant."
        )
    if version < 1:
        raise ValueError(f"{path} is a netCDF file, but not one written by a ranker's save.")
    if not intact:
        raise ValueError(f"{path} is damaged or was edited: its checksum does not match.")
    return tree


def _with_functions(basis: Basis, schema: Schema, dictionary: Any, count: int) -> Basis:
    """Give the basis the user's functions, if they reproduce its table at the training values."""
    functions = () if dictionary is None else resolve_dictionary(dictionary)
    if isinstance(functions, Dictionary) or len(functions) != count:
        raise ValueError(
            f"This ranker was fitted on a list of {count} of your own functions, which a file "
            "cannot hold. Pass the same list again: load(path, dictionary=[...])."
        )
    basis = replace(basis, functions=functions)
    for j in basis.computed:
        alone = basis.select(np.array([j]))
        knots, _, stored = alone.at_levels(0)
        # The table is in single precision.
        slack = 1e-6 * np.abs(stored + alone.centre) + 1e-10 * np.abs(stored).max(axis=0) + 1e-37
        differs = (np.abs(alone.terms(knots[:, None], schema.names) - stored) > slack).any(axis=0)
        if differs.any():
            raise ValueError(
                f"dictionary[{differs.argmax()}] is not the function that this ranker was fitted "
                f"with: it differs on column {schema.names[basis.columns[j]]!r}. Pass the same "
                "functions in the same order."
            )
    return basis
