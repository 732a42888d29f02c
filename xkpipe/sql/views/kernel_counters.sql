-- One row per run, kernel and counter, from the best evidence at hand.
SELECT * EXCLUDE (scope, runs)  -- noqa: RF02
FROM _counters
WHERE scope > ''
