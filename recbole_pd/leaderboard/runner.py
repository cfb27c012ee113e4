"""From a plan to saved results."""

import inspect
import pickle
import platform
import shutil
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.progress import Progress

from recbole_pd import experiment
from recbole_pd.causal.interventions import INTERVENTIONS
from recbole_pd.config import configure
from recbole_pd.errors import VALIDATION_ADVICE, InputError
from recbole_pd.host.checks import check_values, refuse_unused
from recbole_pd.host.unused_keys import set_in, takes_key, unused_keys
from recbole_pd.io.reading import READING_SCHEMA
from recbole_pd.io.writing import check_replaceable
from recbole_pd.leaderboard import store
from recbole_pd.leaderboard.jobs import Job, Row, Splits
from recbole_pd.leaderboard.plan import Plan
from recbole_pd.leaderboard.workers import Failures, run_jobs
from recbole_pd.models.registry import classes_of, is_ranker
from recbole_pd.ranking.rerankers import split_name
from recbole_pd.runtime import sources
from recbole_pd.settings import is_replay

PACKAGES = ("recbole-pd", "recbole", "torch", "numpy", "scipy", "numba", "optuna")


@dataclass(frozen=True)
class Run:
    plan: Plan
    jobs: list[Job]
    failures: Failures
    datasets: dict[str, dict[str, Any]]
    versions: dict[str, str]
    user_ids: dict[str, NDArray]  # For each dataset, the file's own id of each internal one.


def run_plan(plan: Plan, out: Path, progress: Progress, processes: int = 1, scheduler: str | None = None) -> Run:
    """Run whatever of the plan is not yet saved in `out`."""
    check_replaceable(out, "benchmark", lambda names: "runs" in names)
    versions = {name: version(name) for name in PACKAGES} | {"python": platform.python_version()}
    for name in plan.datasets:
        check_rows(plan, name)
    scratch = out.resolve() / "runs" / "splits"
    datasets, user_ids, jobs = {}, {}, []
    try:
        for n, name in enumerate(plan.datasets):
            splits, datasets[name] = _split(plan, name)
            log = splits.replayed or (splits.refit or splits.tuning).test
            user_ids[name] = log.field2id_token[log.uid_field]
            scratch.mkdir(parents=True, exist_ok=True)
            (path := scratch / f"{n}.pickle").write_bytes(pickle.dumps(splits))
            jobs += _jobs(plan, name, path, [datasets[name]["sha256"], versions, sources.of_package()])
        paths = [path for job in jobs for row in job.rows for path in job.paths(row)]
        waiting = [path for path in paths if not store.load(path)]
        task = progress.add_task("Trials and seeds", total=len(paths), completed=len(paths) - len(waiting))

        def tick() -> None:
            progress.update(task, completed=len(paths) - sum(not path.exists() for path in waiting))

        folders = {path.parent for path in waiting}
        failures = run_jobs(
            [job for job in jobs if any(row.folder in folders for row in job.rows)], processes, scheduler, tick
        )
        tick()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return Run(plan, jobs, failures, datasets, versions, user_ids)


def check_rows(plan: Plan, name: str) -> None:
    """Find every bad setting before any training. A key that all rows share must take effect in at least one."""
    shared, unused_by_row, gamma_is_ours = plan.settings_for(name), [], set()
    for row_name, row in plan.models.items():
        model, reranker = split_name(row.model)
        config = configure(model, plan.datasets[name].dataset, shared | row.settings)
        unused = unused_keys(config, reranker)
        try:
            if row.runs_on(name):
                refuse_unused(config, set_in(row.settings, unused))
            refuse_unused(
                config, {key: "is searched, but is not read." for key in row.search or () if not takes_key(config, key)}
            )
            check_values(config, reranker)
        except InputError as error:
            raise InputError(f"models.{row_name}: {error}") from None
        unused_by_row.append(unused)
        if "gamma" in shared.keys() - row.settings.keys() - unused.keys():
            gamma_is_ours.add(is_ranker(config.model_class))
    refuse_unused(config, {key: why for key, why in unused.items() if all(key in row for row in unused_by_row)})
    if len(gamma_is_ours) > 1:
        raise InputError("gamma is set for all rows, but a stock model reads it as something else. Set it in each row.")


def _split(plan: Plan, name: str) -> tuple[Splits, dict[str, Any]]:
    """The split that all rows share, and its description."""
    config = configure("BPR", plan.datasets[name].dataset, plan.settings_for(name))
    dataset = experiment.load(config)
    refits = config["validation_split"] or (config["time_split"] and config["time_split"]["protocol"] != "paper")
    tuning, refit = dataset.split(), dataset.refit_split() if refits else None
    if not len(tuning.valid):
        raise InputError(f"The split of {name} has no validation rows to choose settings on. {VALIDATION_ADVICE}")
    digest = sha256()
    for path in sorted(Path(config["data_path"]).glob("*")):
        if path.is_file() and path.name.startswith(f"{config['dataset']}."):
            digest.update(path.name.encode() + sources.digest([path]).encode())
    final = refit or tuning
    replayed = dataset if is_replay(config) else None
    tested = [period.rows for period in replayed.test_periods()] if replayed else [final.test.rows()]
    return Splits(tuning, refit, replayed), {
        "sha256": digest.hexdigest(),
        "valid_metric": config["valid_metric"].lower(),
        "time_split": config["time_split"],
        "uniform_split": config["uniform_split"],
        "rows": {"train": len(tuning.train), "valid": len(tuning.valid), "test": sum(map(len, tested))},
        "items": final.train.item_num - 1,
        "test_users": len(np.unique(np.concatenate([rows.clicks().user for rows in tested]))),
        "notes": final.train.notes,
        "reading": READING_SCHEMA.serialize(dataset.reading),
    }


def _jobs(plan: Plan, name: str, splits: Path, inputs: list[Any]) -> list[Job]:
    """One job for each distinct training, with the rows that it serves."""
    jobs: dict[str, Job] = {}
    for row_name, row in plan.models.items():
        if not row.runs_on(name):
            continue
        (model, reranker), dataset = split_name(row.model), plan.datasets[name].dataset
        settings = plan.settings_for(name) | row.settings
        space = row.space(configure(model, dataset, settings).model_class)
        job = Job(
            name, dataset, model, settings, space, plan.trials if space else 1, plan.seeds, plan.threads, splits, []
        )
        located = {key: value for key, value in settings.items() if key != "data_path"}
        key = store.fingerprint(
            inputs, dataset, model, located, space, plan.seeds[0], plan.threads, _other_inputs(job.config())
        )
        folder = splits.parent.parent / store.fingerprint(key, row_name, reranker)
        jobs[key] = replace(job, rows=[*(jobs[key].rows if key in jobs else []), Row(row_name, reranker, folder)])
    return list(jobs.values())


def _other_inputs(config: Any) -> list[Any]:
    """The model's defaults, the source of a user's own class, and any popularity table."""
    if isinstance(config["intervention"], list) and len(config["intervention"]) > 1:
        raise InputError(f"intervention is {config['intervention']}, but a benchmark row takes one. Give each a row.")
    own = [
        kind
        for kind in classes_of(config)
        if not kind.__module__.startswith(("recbole.", "recbole_pd.", "torch.", "builtins"))
    ]
    tables = [name for name in np.atleast_1d(config["intervention"] or []) if name not in (*INTERVENTIONS, "auto")]
    paths = [Path(path) for path in [*map(inspect.getfile, own), *tables]]
    return [config.internal_config_dict, [sources.digest([path]) for path in paths if path.is_file()]]
