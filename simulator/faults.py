"""The name of every fault, grouped by where it acts."""

from .errors import ERRORS

# A 200 whose content is not a plain answer.
CONTENT_FAULTS = frozenset(
    {
        "blocked_prompt",
        "empty",
        "error_in_200",
        "error_in_choice",
        "error_line",
        "filtered",
        "no_output_count",
        "no_usage",
        "over_cap",
        "rate_limit_in_200",
        "refusal",
        "stream_error",
        "thinking",
        "truncated",
        "usage_in_choice",
        "zero_counts",
    }
)

# The model did the work, and the bytes go wrong on the way.
WIRE_FAULTS = frozenset(
    {
        "cut_stream",
        "drop",
        "drop_mid_body",
        "endless",
        "left_open",
        "padded",
        "stall",
        "stall_mid_body",
        "swelling_gzip",
        "trickle",
        "unreadable",
    }
)

FAULTS = frozenset(ERRORS) | CONTENT_FAULTS | WIRE_FAULTS
