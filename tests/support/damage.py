"""For tests that damage JSON data."""


def places(data):
    """Each container with each of its keys or indexes, at any depth."""
    if isinstance(data, dict | list):
        for place in list(data) if isinstance(data, dict) else range(len(data)):
            yield data, place
            yield from places(data[place])
