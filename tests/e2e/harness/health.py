"""Asking for a stream's health."""

import json

from harness.waiting import eventually


def standing(weir, slug):
    """Its health, and the kinds of its reasons."""
    status = weir.status(slug)
    assert (status["state"] == "error") == (status["health"] == "failing"), status
    return status["health"], {reason["kind"] for reason in status["reasons"]}


def becomes(lab, health, *kinds, seconds=30):
    """Waits for that health with just those kinds, and returns the reasons."""
    try:
        eventually(lambda: standing(lab.weir, lab.slug) == (health, set(kinds)), seconds)
    except AssertionError:
        assert standing(lab.weir, lab.slug) == (health, set(kinds)), lab.status()["reasons"]
    return lab.status()["reasons"]


def log_lines(*replicas):
    return [json.loads(line) for weir in replicas for line in weir.log().splitlines() if line.startswith("{") and line.endswith("}")]


def announced(slug, *replicas):
    """Each health that was logged for it, in order."""
    lines = sorted(log_lines(*replicas), key=lambda line: line["time"])
    return [line["health"] for line in lines if "health" in line and line["flow"] == slug]
