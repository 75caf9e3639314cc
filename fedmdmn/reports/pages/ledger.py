"""What left each site."""

from fedmdmn.reports.page import Block, Table
from fedmdmn.reports.words import joined, size
from fedmdmn.results.run import RunResult

_MEANINGS = {
    "site-level sums": "counts, sums and the names of columns and classes, for the whole site",
    "model updates": "changes to the model after training on the site's rows",
    "critic gradients": "changes to the critic, the network that tells sites apart",
    "critic means": "the critic's outputs, averaged over many rows",
    "optimiser state": "a running average of the model's changes, kept for resuming",
    "checksums": "of the site's data and saved state, to notice a change on resuming",
    "summed gradients": "the slope of a linear model's likelihood, summed over the rows",
    "summed Hessians": "the curvature of that likelihood, summed over the rows",
    "intercept gradients": "the site's part of that slope, in its own intercept",
    "intercept curvatures": "the same of that curvature",
    "events and time at risk": "in twelve steps up to the horizon, joined where events are few",
    "losses": "the mean training error in a round",
    "scores": "totals such as the AUC, the confusion matrix and rates in bins of 20 rows or more",
    "class counts": "how many of a sample of rows are of each class",
    "agreement tables": "how well other sources' models pick out each class of the site's rows",
    "discriminator gradients": "changes to the network that tells sources from targets",
    "discriminator means": "that network's outputs, averaged over many rows",
    "mean embeddings": "random functions of the features, averaged over many rows",
    "feature moments": "the features' means and covariances, over many rows",
    "cluster gains": "how much each source's update tightened the target's clusters",
    "vote summaries": "how far the sources' models agreed, averaged over many rows",
    "agreement sums": "how often near rows, or two models, differ, averaged over many rows",
    "predicted shares": "the unadapted model's predictions, averaged over many rows",
    "feature mixtures": "a few means and variances of the features, each over a cluster of rows",
    "public keys": "for agreeing the masks of secure sums",
    "noised sums": "counts, means and spreads over the site's patients, with noise",
    "noised gradients": "the slope of the loss, summed over the patients, with noise",
    "noised scores": "counts of patients by label and prediction, or their errors, with noise",
    "row features": "the model's description of single rows",
    "rows": "the rows themselves",
    "labels": "the label of each row",
}
_ALLOWED = {"row-features": "features of single rows", "pooled-rows": "whole rows"}


def ledger(result: RunResult, allow: list[str] | None) -> list[Block]:
    """`allow` is the scenario's, or None where that is not known."""
    sent, privacy = result.sent, result.privacy
    kinds = list(dict.fromkeys(kind for site in sent.values() for kind in site))
    blocks: list[Block] = []
    if allow:
        allowed = joined(_ALLOWED[what] for what in allow)
        blocks.append(f"The scenario allowed {allowed} to leave the sites.")
    elif privacy and privacy.epsilon:
        blocks.append(
            "All that the sites said of their rows was noised sums. The whole run is "
            f"differentially private for each patient, at epsilon {privacy.epsilon:.3g} and delta "
            f"{privacy.delta:g}. That does not cover predictions.csv, which is the target's own."
        )
    elif allow is not None:
        blocks.append(
            "No message carried a row or the features of a single row. That is no guarantee of "
            "privacy: updates and sums can still reveal something of the rows behind them."
        )
    if privacy and privacy.masks:
        blocks.append("The sources' updates and gradients were masked, so only totals were seen.")
    totals = [
        (kind, _MEANINGS.get(kind, ""), size(sum(site.get(kind, 0) for site in sent.values())))
        for kind in kinds
    ]
    each = [
        (name, *(size(site[kind]) if kind in site else "none" for kind in kinds))
        for name, site in sent.items()
    ]
    return [
        *blocks,
        Table(("kind", "what it is", "all sites"), totals),
        Table(("site", *kinds), each),
    ]
