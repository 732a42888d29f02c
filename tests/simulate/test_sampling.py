import pytest

from tests.support.counters import LEDGER, busy_capture
from xkpipe import XkpipeError


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interval_us": 2.5}, "whole microseconds"),
        ({"interval_us": 0}, "whole microseconds"),
        ({"width_bits": 12}, "width_bits is 12"),
    ],
)
def test_sampling_that_the_options_cannot_record_is_refused(options, message):
    _, core = busy_capture(10)
    with pytest.raises(XkpipeError, match=message):
        core.sample(LEDGER, **options)
