"""Texts as counts of words and of pairs of words, and without the words of too few patients."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fedmdmn.privacy.counts import Mask, Patients, common_columns

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_TERMS = {"ngram_range": (1, 2), "token_pattern": _WORD.pattern, "strip_accents": "unicode"}


def hashed(texts: Sequence[str], features: int) -> Any:
    """A sparse matrix of counts, a row a text."""
    from sklearn.feature_extraction.text import HashingVectorizer

    plain = {"alternate_sign": False, "norm": None, "dtype": np.float32}
    return HashingVectorizer(n_features=features, **_TERMS, **plain).transform(texts)


def _counted(texts: Iterable[Iterable[str]]) -> tuple[Any, list[str]]:
    """A sparse matrix of counts, and the term of each column."""
    terms: dict[str, int] = {}
    rows = [[terms.setdefault(term, len(terms)) for term in text] for text in texts]
    columns = np.array([column for row in rows for column in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    ones = np.ones(len(columns), np.float32)
    counts = sparse.csr_matrix((ones, columns, starts), (len(rows), max(1, len(terms))))
    counts.sum_duplicates()
    return counts, list(terms) or [""]


def common_counts(counts: Any, patients: Patients, among: Mask) -> Any:
    """Ready-made counts, without the columns that too few patients have `among` some rows."""
    kept = counts.copy()
    kept.data *= common_columns(counts, patients, among)[counts.indices]
    kept.eliminate_zeros()
    return kept


def common_hashed(texts: Sequence[str], features: int, patients: Patients, among: Mask) -> Any:
    """`hashed`, of common terms only. A rare one goes first, since it may share a common hash."""
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.feature_extraction.text import HashingVectorizer

    counts, terms = _counted(map(HashingVectorizer(**_TERMS).build_analyzer(), texts))
    common = np.flatnonzero(common_columns(counts, patients, among))
    if not len(common):
        return sparse.csr_matrix((len(texts), features), dtype=np.float32)
    hasher = FeatureHasher(features, input_type="string", dtype=np.float32, alternate_sign=False)
    return (counts[:, common] @ hasher.transform([terms[i]] for i in common)).sorted_indices()


def common_texts(texts: Sequence[str], patients: Patients, among: Mask) -> list[str]:
    """The texts without their rare words, for a tokenizer."""
    counts, terms = _counted(map(str.casefold, _WORD.findall(text)) for text in texts)
    common = {terms[i] for i in np.flatnonzero(common_columns(counts, patients, among))}
    return [_WORD.sub(lambda w: w[0] * (w[0].casefold() in common), text) for text in texts]
