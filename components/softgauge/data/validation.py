"""Judges a table against its suite. The only home of Great Expectations."""

import re
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from softgauge.core.host import quietly, restoring
from softgauge.core.rules import USABLE, Rule
from softgauge.core.sensor import Kind
from softgauge.core.settings import Settings
from softgauge.data import data_docs
from softgauge.data.screened import Screened
from softgauge.data.screening import screen
from softgauge.data.suite import BrokenSuite, Suite, is_critical, is_limit, limits_of
from softgauge.errors import Refused, suggest

with restoring(), quietly("great_expectations"):  # it would send every warning to a logger that shows none
    import great_expectations as gx
    from great_expectations.data_context.data_context.context_factory import project_manager
    from great_expectations.exceptions.exceptions import DataContextRequiredError, GreatExpectationsError
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
    from great_expectations.expectations.registry import list_registered_expectation_implementations

_NOT_NULL = "expect_column_values_to_not_be_null"
_current_context = threading.Lock()


@dataclass(frozen=True)
class Validation:
    screened: Screened
    refusals: list[str]  # critical rules that failed: any one refuses the run
    warnings: list[str]
    results: list[dict[str, Any]]  # one for each rule, as GX reported it


def validate(kind: Kind[Settings], table: pd.DataFrame, suite: Suite, docs: Path | None = None) -> Validation:
    """Writes the Data Docs page of this validation to `docs`, if given."""
    rules: list[Rule] = suite["expectations"]
    expectations = _build(rules)
    if table.empty:
        raise Refused("It has no data yet.", "Add an export with `softgauge ingest`.")
    limits = limits_of(suite)
    screened = screen(kind, table, limits, two_sided=True)
    derived = pd.DataFrame({**screened.measures, USABLE: screened.usable.astype(float)})
    # A shutdown's readings break limits, and are no fault of the data.
    judged = pd.concat([kind.align(table), derived], axis=1)[~screened.idle]

    refusals: list[str] = []
    warnings: list[str] = []
    results = []
    rejected = pd.Series("", index=derived.index, dtype="str")
    with _own_context() as context:
        outcomes = _run(context, expectations, judged, docs)
    for rule, result in zip(rules, outcomes, strict=True):
        found = result.result
        if complaint := _complaint_of_gx(rule, result, judged):
            raise BrokenSuite(f"The suite's rule {_title(rule)} cannot be evaluated: {complaint}")
        results.append({**rule, "success": bool(result.success), "found": _describe(rule, found, judged)})
        if not result.success:
            (refusals if is_critical(rule) else warnings).append(results[-1]["found"])
        elif is_critical(rule) and not is_limit(rule) and rule["type"] != _NOT_NULL:
            # A row rule that only GX can evaluate. It cannot say which cell is wrong, so the row goes.
            rejected.loc[found.get("unexpected_index_list") or []] = f"breaks {_title(rule)}"
    if (rejected != "").any():
        screened = screen(kind, table, limits, two_sided=True, rejected=rejected)
    return Validation(screened, refusals, warnings, results)


def _complaint_of_gx(rule: Rule, result: Any, table: pd.DataFrame) -> str:
    """About the rule itself. A column that is missing is the data's fault."""
    named = [name for key, name in rule["kwargs"].items() if key in {"column", "column_A", "column_B"}]
    if not {*named, *rule["kwargs"].get("column_list", ())} <= set(table.columns):
        return ""
    raised = [result.exception_info, *result.exception_info.values()]
    return next(
        (
            str(each["exception_message"])
            for each in raised
            if isinstance(each, Mapping) and each.get("raised_exception")
        ),
        "",
    )


def _build(rules: list[Rule]) -> list[Any]:
    """One by one, because a suite object drops a rule that it does not know, and would then pass."""
    known = list_registered_expectation_implementations()
    built = []
    for number, rule in enumerate(rules):
        where = f"Rule {number + 1} of the suite"
        if rule["type"] not in known:
            raise BrokenSuite(f"{where} has the unknown type {rule['type']!r}.", suggest(rule["type"], known))
        try:
            # Given a description, the Data Docs would show it in place of the limits.
            numbered: Rule = rule | {"id": None, "description": None, "meta": {"number": number}}
            built.append(ExpectationConfiguration(**numbered).to_domain_obj())
            re.compile(rule["kwargs"].get("regex", ""))
        except (ValueError, TypeError, re.error, GreatExpectationsError) as error:
            raise BrokenSuite(f"{where} ({_title(rule)}) is not valid: {' '.join(str(error).split())}.") from None
        bounds = [rule["kwargs"].get(bound) for bound in ("min_value", "max_value")]
        on_time = rule["kwargs"].get("column") == "time"
        if is_limit(rule) and not all(isinstance(bound, (str if on_time else int | float) | None) for bound in bounds):
            wanted = "a time in quotes, with its zone" if on_time else "a bare number, not in quotes"
            raise BrokenSuite(f"{where} ({_title(rule)}) has a limit of the wrong type.", f"Write it as {wanted}.")
    return built


@contextmanager
def _own_context() -> Iterator[Any]:
    """GX has one current context in a process, which may be the host's."""
    with _current_context, quietly("great_expectations"):
        try:
            before = project_manager.get_current_project()
        except DataContextRequiredError:
            before = None
        try:
            yield gx.get_context(mode="ephemeral")  # a file context would keep a second, stale copy of the suite
        finally:
            project_manager.set_project(before)


def _run(context: Any, expectations: list[Any], table: pd.DataFrame, docs: Path | None) -> list[Any]:
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("plant").add_dataframe_asset("rows")
    suite = context.suites.add(gx.ExpectationSuite(name=docs.stem if docs else "run", expectations=expectations))
    definition = gx.ValidationDefinition(
        name="run", data=asset.add_batch_definition_whole_dataframe("all"), suite=suite
    )
    # The shorter formats list only twenty offending rows.
    details = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    outcome = context.validation_definitions.add(definition).run(
        batch_parameters={"dataframe": table}, result_format=details
    )
    if docs:
        _build_docs(context, docs)
    return sorted(outcome.results, key=lambda result: result.expectation_config.meta["number"])


def _build_docs(context: Any, page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        site = {
            "class_name": "SiteBuilder",
            "show_how_to_buttons": False,
            "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": folder},
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        }
        context.add_data_docs_site("run", site)
        context.build_data_docs(["run"], context.validation_results_store.list_keys(), build_index=False)
        data_docs.publish(next(Path(folder).glob("validations/**/*.html")), page)


def _title(rule: Rule) -> str:
    columns = [str(value) for name, value in rule["kwargs"].items() if name.startswith("column")]
    return f"{rule['type']} on {' and '.join(columns)}" if columns else str(rule["type"])


def _describe(rule: Rule, found: dict[str, Any], table: pd.DataFrame) -> str:
    kwargs = rule["kwargs"]
    column = kwargs.get("column")
    if column is not None and column not in table:
        return f"The suite has a rule on {column}, and the data has no such column."
    if "unexpected_count" in found:
        if rule["type"] == _NOT_NULL:
            fault = f"{column} is blank"
        else:
            as_limit = limits_of({"expectations": [{**rule, "severity": "critical"}]})
            fault = as_limit[0].complaint() if as_limit else f"{_title(rule)} is broken"
        share, allowed = found["unexpected_percent"] or 0, 100 * (1 - kwargs.get("mostly", 1))
        return f"{fault} in {found['unexpected_count']:,} rows ({share:.1f} %; up to {allowed:.3g} % is allowed)."
    if "observed_value" in found:
        seen = found["observed_value"]
        bounds = [("at least", kwargs.get("min_value")), ("at most", kwargs.get("max_value"))]
        wanted = " and ".join(f"{word} {bound}" for word, bound in bounds if bound is not None)
        shown = f"{seen:.4g}" if isinstance(seen, float) else seen
        subject = (rule.get("description") or _title(rule)).rstrip(".")
        return f"{subject}: found {shown}" + (f", expected {wanted}." if wanted else ".")
    return f"{_title(rule)} could not be evaluated on this data."
