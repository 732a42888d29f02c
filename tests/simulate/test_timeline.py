from tests.support.captures import ask, timed


def test_errors_are_recorded_apart_from_warnings():
    capture = timed(10)
    capture.add_error("the trace buffer is 100 µs short")
    capture.add_error("a second error")
    capture.add_warning("a warning")
    assert ask(capture.to_bytes(), "SELECT errors, warnings, is_healthy FROM capture_health") == [
        (["a second error", "the trace buffer is 100 µs short"], ["a warning"], False)
    ]
