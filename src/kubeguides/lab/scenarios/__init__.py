"""One module a scenario. A page gets the one that is named after its guide, or else `basic`."""
