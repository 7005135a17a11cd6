"""The standing of a merged memory."""

import pytest


def merge(vault, statuses, **options):
    """Store a memory with each status, and merge the others into the first."""
    revisions = {
        f"m{place}": vault.put(f"m{place}", f"Backups run nightly, says {place}.", status=status).revision
        for place, status in enumerate(statuses)
    }
    return vault.merge("m0", list(revisions), "Backups run nightly.", revisions=revisions, **options)


@pytest.mark.parametrize("delete_sources", [False, True])
def test_a_current_fact_that_is_merged_into_a_draft_stays_current(vault, delete_sources):
    merged = merge(vault, ["draft", "draft", "stable"], delete_sources=delete_sources)
    assert (merged.status, merged.trust) == ("stable", "unverified")
    assert any("no longer a draft" in warning for warning in merged.warnings)
    assert vault.review().sections["drafts"] == []


@pytest.mark.parametrize("source", ["draft", "deprecated"])
def test_a_merge_with_nothing_current_leaves_a_draft_waiting(vault, source):
    assert merge(vault, ["draft", source]).status == "draft"
