import time


def wait_until(condition, what="the condition", timeout=60.0, interval=0.05):
    """Return the first true value of `condition()`. The time-out is generous because it only ends a failing test."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout:g} s for {what}.")
        time.sleep(interval)
    return value
