"""A score and its calibration as look-up tables, for use where Python is not."""

import os
from typing import Any

import numpy as np
import pandas as pd

from concordant._table import row_index

from .._outcomes.classes import Classes
from .._outcomes.survival import Survival
from .._support.checks import check_count
from . import card_workbook
from .card_page import Page, bin_table
from .card_points import Binned
from .card_reasons import direction, largest
from .card_tables import binned_tables, exact_tables
from .posterior import Posterior


class Scorecard:
    """The result of `scorecard`: a score as tables, either exact or in a few bins of whole points.

    The tables are a record of the card. Editing them does not change what its methods return.

    Parameters
    ----------
    posterior, binned : object
        Internal. Get a card from the `scorecard` method of a ranker or a `Panel`.

    Attributes
    ----------
    table : DataFrame or None
        A binned card as people read it: the baseline, and then each ``covariate`` and ``bin``,
        with its ``points`` and ``share`` of the training rows. An exact card has None.
    points : DataFrame
        A case's score is the sum over the rows that it matches. The row of ``kind`` "baseline"
        matches every case, "missing" one whose ``covariate`` is empty, and "level" one whose text
        is ``level``; each gives its ``points``. "number", "date" (as days since 1970) and
        "duration" (as days) match if ``lower <= x < upper``, and give
        ``points + slope * (x - lower)``. With interactions, the row of a pair's cell has a second
        condition, in five more columns from ``covariate_2`` on, and a case must match both.
    calibration : DataFrame
        The row with ``lower <= score < upper`` gives ``value + slope * (score - lower)``: the log
        odds of the class that ranks high, the mean outcome, or the log of the hazard ratio.
    outcome : DataFrame
        For classes, each ``label`` and whether it ``ranks_high``. For grades, the ``value`` of
        each ``grade`` that occurs; the one nearest to the mean is predicted. For times, the
        baseline's cumulative ``hazard`` from each ``time`` on. For amounts it has no rows.
    """

    def __init__(self, posterior: Posterior, binned: Binned | None = None) -> None:
        self._posterior, self._binned = posterior, binned
        self._family = binned.family if binned else posterior.family
        self.table = bin_table(posterior.schema, binned) if binned else None
        tables = binned_tables(posterior.schema, binned) if binned else exact_tables(posterior)
        (self.points, self.calibration), self.outcome = tables, self._family.table()

    @property
    def _title(self) -> str:
        count = self.points.filter(like="covariate").stack().nunique()
        rows = self.points if self.table is None else self.table
        return f"Scorecard of {count:,} covariates, in {len(rows):,} rows of points"

    def __repr__(self) -> str:
        if not self._binned:
            return self._title
        return f"{self._title}\n{Page.of(self._posterior, self._binned).text()}"

    def _repr_html_(self) -> str | None:
        return Page.of(self._posterior, self._binned).html(self._title) if self._binned else None

    def _columns(self, values: np.ndarray) -> dict[int, np.ndarray]:
        return dict(zip(self._posterior.needed.tolist(), values.T, strict=True))

    def _parts(self, values: np.ndarray) -> np.ndarray:
        """Each covariate's points, a row a case, given the columns that the posterior needs."""
        if not (binned := self._binned):
            return self._posterior.contributions(self._posterior.with_cells(values))
        columns, parts = self._columns(values), np.empty((len(values), len(binned.terms)), np.int64)
        for k, (term, points) in enumerate(zip(binned.terms, binned.points, strict=True)):
            parts[:, k] = term.look_up(points, columns)
        return parts

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's total points, high for `pos_label_`, a high y or an early event.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows, in any form that the ranker or panel takes.

        Returns
        -------
        ndarray of shape (n_rows,)
            Integers for a binned card. For an exact one, the ranker's own scores.
        """
        posterior = self._posterior
        if not self._binned:
            return posterior.score(posterior.read(X))
        blocks = posterior.row_blocks(posterior.read_columns(X), len(posterior.basis))
        return self._binned.baseline + np.hstack([self._parts(x).sum(axis=1) for x in blocks])

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's outcome from its points, by the card's own calibration.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows,)
            As from the ranker's `predict` without strata: the likelier label, the mean outcome or
            the grade nearest to it. For survival times, `score_samples`.
        """
        family, score = self._family, self.score_samples(X)
        # A binned card's total does not cross zero at even odds, but its log odds do.
        by_odds = self._binned and isinstance(family, Classes)
        return family.predict(family.curve(score) if by_odds else score)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of two classes, by the card's own calibration.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            A column for each label, in the order of the ranker's `classes_`.
        """
        if not isinstance(self._family, Classes):
            raise ValueError(
                "A card gives probabilities only for two classes. Use predict for grades and "
                "amounts, and predict_survival for times."
            )
        return self._family.probabilities(self.score_samples(X))

    def predict_survival(self, X: Any, times: Any) -> pd.DataFrame:
        """Return the probability of no event up to and at each time, by the card's own calibration.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to predict.
        times : float or array-like
            As in `SurvivalRanker.predict_survival`.

        Returns
        -------
        DataFrame
            A row a case and a column a time.
        """
        if not isinstance(family := self._family, Survival):
            raise ValueError("This card is not of survival times. Use predict or predict_proba.")
        return family.survival_table(self.score_samples(X), times, None, row_index(X))

    def reasons(self, X: Any, top: int = 3, *, adverse: Any = None) -> pd.DataFrame:
        """Name the covariates that cost each case most, against the average training row.

        A cost is the points by which a covariate moves the case towards the `adverse` outcome.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The cases.
        top : int, default=3
            The most reasons for a case.
        adverse : label or {"low", "high"}, default=None
            The bad outcome: for two classes its label, and otherwise the bad end of the score.
            None takes a low score, and so the class that is not `pos_label_`; but for survival
            times a high one, which is an early event. If `pos_label_` is the bad class, pass it.

        Returns
        -------
        DataFrame
            A row a case, with ``reason_1``, ``cost_1``, ``reason_2`` and so on, costliest first.
            Where a case has fewer, the reason is missing and the cost is 0. The name of the
            columns says which outcome was taken as adverse.
        """
        check_count("top", top)
        posterior, (sign, outcome) = self._posterior, direction(self._family, adverse)
        names = [term.name for term in self._binned.terms] if self._binned else posterior.names
        blocks = posterior.row_blocks(posterior.read_columns(X), len(posterior.basis))
        table = largest((sign * self._parts(block) for block in blocks), names, top)
        return table.set_axis(row_index(X)).rename_axis(columns=f"towards {outcome}")

    def to_excel(self, path: str | os.PathLike[str], X: Any = None) -> None:
        """Write a workbook with a sheet for each table.

        A binned card also gets the sheet "cases", whose formulas score the values in each row.

        Names and levels are cells of text, whereas a spreadsheet that opens a CSV file takes
        "SEPT2" for a date and "=A1" for a formula.

        Parameters
        ----------
        path : str or Path
            The file to write.
        X : DataFrame or array-like of shape (n_rows, n_columns), default=None
            For a binned card, the rows of "cases". None leaves one empty row, to fill in and copy.
        """
        if len(self.points) >= card_workbook.MOST_ROWS:
            raise ValueError(f"{self._title}: too many for a sheet. Use a Panel's scorecard.")
        tables = {"points": self.points, "calibration": self.calibration, "outcome": self.outcome}
        posterior, cases = self._posterior, None
        if self._binned:
            blank = np.full((1, posterior.needed.size), np.nan)
            values = blank if X is None else posterior.read_columns(X)
            scored = self._columns(values), self._parts(values)
            cases = card_workbook.Cases(posterior.schema, self._binned, *scored)
            tables = {"card": self.table} | tables
        elif X is not None:
            raise ValueError("Only a binned card has formulas for X. Pass bins to scorecard.")
        card_workbook.write(path, tables, cases)
