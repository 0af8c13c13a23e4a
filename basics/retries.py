from datetime import timedelta

FIRST_WAIT = timedelta(minutes=1)
LONGEST_WAIT = timedelta(hours=1)


def wait_after(earlier_tries: int) -> timedelta:
    """Before a message or a question to a model is tried again. It doubles each time."""
    return min(FIRST_WAIT * 2 ** min(earlier_tries, 10), LONGEST_WAIT)
